local id = args.id
if field(id, 'owner') ~= args.owner then return nil end
local once = field(id, 'once')
cancel(id)
unlist(args.owner, id)
call('UNLINK', key('job', id))
for _, part in ipairs({'arrays', 'model', 'sketch'}) do call('UNLINK', key('job', id, part)) end
if once then call('UNLINK', once) end
return 1
