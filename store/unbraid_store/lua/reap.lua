-- Take back dead workers' jobs, tidy up, and wake a worker if any job waits.
-- Also says which server answers.
local function due(name) return call('ZRANGEBYSCORE', key(name), 0, whole(now), 'LIMIT', 0, 500) end
local lease, reaped = args.lease_seconds * 1e6, {}

for _, entry in ipairs(due('expiring')) do unlist(entry:match('(.*):(.*)')) end
for _, name in ipairs(due('staging')) do end_staging(name) end

local leased = call('ZRANGE', key('leases'), 0, -1)
if #leased == 0 then
  call('DEL', key('pulse'))
else
  -- A gap in the reapers' pulse means that Redis was away, and nobody could renew.
  if now - (call('GET', key('pulse')) or 0) > lease / 2 then
    for _, id in ipairs(leased) do call('ZADD', key('leases'), 'GT', whole(now + lease), id) end
  end
  call('SET', key('pulse'), whole(now))
  reaped = due('leases')
  for _, id in ipairs(reaped) do
    retry(id, 'worker_lost', 'The worker died while it ran this job, most likely for want of memory.')
  end
end

-- A wake-up is lost with the worker that took it.
if call('EXISTS', key('turns')) == 1 then wake() end
return {call('INFO', 'server'):match('run_id:(%w+)'), reaped}
