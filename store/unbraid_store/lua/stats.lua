-- The figures behind /readyz and /metrics.
local SMALL_RECORD = 1e6
local queued, oldest = 0, now
for _, owner in ipairs(call('ZRANGE', key('turns'), 0, -1)) do
  local queue = key('list', owner, 'queued')
  queued = queued + call('ZCARD', queue)
  oldest = math.min(oldest, call('ZRANGE', queue, 0, 0, 'WITHSCORES')[2])
end
-- A killed worker loses its subscription at once. A frozen one keeps it, but stops reporting.
local workers = 0
for _, channel in ipairs(call('ZRANGEBYSCORE', key('workers'), whole(now), '+inf')) do
  workers = workers + math.min(1, call('PUBSUB', 'NUMSUB', channel)[2])
end
local used = memory()
local _, input_bytes = inputs()
local figures = {
  queued = queued,
  oldest_seconds = (now - oldest) / 1e6,
  running = call('ZCARD', key('leases')),
  workers = workers,
  full = no_room(SMALL_RECORD) and 1 or 0,
  input_bytes = input_bytes,
  reserved_bytes = tonumber(call('GET', key('reserved')) or 0),
  used_bytes = used,
  limit_bytes = tonumber(call('INFO', 'memory'):match('\nmaxmemory:(%d+)') or 0),
  resident = call('ZCARD', key('resident')),
  blobs_due = call('ZCOUNT', key('blobs'), 0, whole(now)),
}
return {cjson.encode(figures), call('HGETALL', key('stats'))}
