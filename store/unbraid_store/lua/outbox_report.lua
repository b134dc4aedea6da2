-- Note how an attempt went. With `retry_seconds` the event stays, and otherwise it is done with.
local lane, queue, owner = key('outbox', args.lane), args.queue, key('webhooks', args.owner)
local first = call('LINDEX', queue, 0)
if not first or cjson.decode(first).at ~= args.at then return end

if args.failure then
  call('HINCRBY', owner, 'failed_attempts', 1)
  call('LPUSH', owner .. ':failures', args.failure)
  call('LTRIM', owner .. ':failures', 0, args.failures_kept - 1)
end
if args.retry_seconds then
  call('ZADD', lane, whole(now + args.retry_seconds * 1e6), queue)
  return
end
call('HINCRBY', owner, args.failure and 'abandoned' or 'delivered', 1)
call('HINCRBY', owner, 'waiting', -1)
call('HDEL', key('outbox', 'attempts'), queue)
call('LPOP', queue)
if call('EXISTS', queue) == 1 then
  call('ZADD', lane, whole(now), queue)
else
  call('ZREM', lane, queue)
end
