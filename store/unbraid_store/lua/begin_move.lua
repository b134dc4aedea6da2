-- Pick the oldest result that should leave Redis, and list its blobs before they are written.
local PRESSURE = 0.5
local used, limit = memory()
local latest = used > PRESSURE * limit and '+inf' or whole(now - args.older_than * 1e6)

for _, id in ipairs(call('ZRANGEBYSCORE', key('resident'), 0, latest, 'LIMIT', 0, 100)) do
  if not field(id, 'summary') then
    call('ZREM', key('resident'), id)
  elseif (tonumber(field(id, 'moving_until')) or 0) < now then
    -- Others leave the job alone for 30 s, and a second more for each chunk of 1 MB.
    local seconds = 30 + call('HLEN', key('job', id, 'arrays'))
    call('HSET', key('job', id), 'moving_until', whole(now + seconds * 1e6))
    list_blobs(id)
    return view(id)
  end
end
