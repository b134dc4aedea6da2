-- Take the first event of some queues that are due. If its sender dies, it comes due again.
local lane, taken = key('outbox', args.lane), {}
for _, queue in ipairs(call('ZRANGEBYSCORE', lane, '-inf', whole(now), 'LIMIT', 0, args.most)) do
  call('ZADD', lane, whole(now + SENDING), queue)
  local attempt = call('HINCRBY', key('outbox', 'attempts'), queue, 1)
  table.insert(taken, {queue, attempt, whole(now), call('LINDEX', queue, 0)})
end
return taken
