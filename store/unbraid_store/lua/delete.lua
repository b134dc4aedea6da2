local id = args.id
if field(id, 'owner') ~= args.owner then return nil end
local once = field(id, 'once')
-- This comes first since Redis, when out of memory, runs only a script that starts by freeing.
call('UNLINK', key('job', id, 'arrays'), key('job', id, 'model'), key('job', id, 'sketch'))
cancel(id)
unlist(args.owner, id)
call('UNLINK', key('job', id))
if once then call('UNLINK', once) end
return 1
