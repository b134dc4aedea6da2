local id = args.id
if field(id, 'owner') ~= args.owner then return nil end
local once, token = field(id, 'once'), field(id, 'saved_by')
cancel(id)
unlist(args.owner, id)
if token then
  -- Blobs that are being written fall due when their writer has had its time.
  local due = whole(math.max(now, tonumber(field(id, 'moving_until')) or 0))
  call('ZADD', key('blobs'), 'XX', due, id .. '.' .. token)
  call('ZREM', key('blobs'), id .. '.' .. token .. ':arrays')
end
call('UNLINK', key('job', id))
for _, part in ipairs({'arrays', 'model', 'sketch'}) do call('UNLINK', key('job', id, part)) end
if once then call('UNLINK', once) end
return 1
