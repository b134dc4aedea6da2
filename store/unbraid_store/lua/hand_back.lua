-- A worker is stopping on request: queue its jobs again, and do not count the attempt.
local ids = {}
for _, id in ipairs(call('ZRANGE', key('leases'), 0, -1)) do
  if field(id, 'token'):sub(1, #args.worker) == args.worker then
    requeue(id)
    call('HINCRBY', key('job', id), 'attempts', -1)
    table.insert(ids, id)
  end
end
return ids
