-- Lease the next job. Also says how many workers share the caller's machine.
local function answer(id) return {view(id), call('PUBSUB', 'NUMSUB', args.machine)[2]} end

for _, id in ipairs(call('ZRANGE', key('leases'), 0, -1)) do
  if field(id, 'token') == args.token then return answer(id) end
end
local owner = call('ZRANGE', key('turns'), 0, 0)[1]
if not owner then return nil end
local id = call('ZRANGE', key('list', owner, 'queued'), 0, 0)[1]
local started = tick()
call('HSET', key('served'), owner, started)
set_status(id, 'running')
call('HSET', key('job', id), 'token', args.token, 'started_at', started)
call('ZADD', key('leases'), whole(now + args.lease_seconds * 1e6), id)
if call('HINCRBY', key('job', id), 'attempts', 1) == 1 then observe('wait', field(id, 'created_at')) end
if call('EXISTS', key('turns')) == 1 then wake() end
return answer(id)
