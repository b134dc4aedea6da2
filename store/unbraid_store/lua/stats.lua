-- The figures behind /readyz and /metrics.
local queued, oldest = 0, now
for _, owner in ipairs(call('ZRANGE', key('turns'), 0, -1)) do
  local queue = key('list', owner, 'queued')
  queued = queued + call('ZCARD', queue)
  oldest = math.min(oldest, call('ZRANGE', queue, 0, 0, 'WITHSCORES')[2])
end
local info = call('INFO', 'memory')
local figures = {
  queued = queued,
  oldest_seconds = (now - oldest) / 1e6,
  running = call('ZCARD', key('leases')),
  workers = call('PUBSUB', 'NUMSUB', CHANNELS .. 'workers')[2],
  reserved_bytes = tonumber(call('GET', key('reserved')) or 0),
  used_bytes = tonumber(info:match('\nused_memory:(%d+)')),
  limit_bytes = tonumber(info:match('\nmaxmemory:(%d+)') or 0),
}
return {cjson.encode(figures), call('HGETALL', key('stats'))}
