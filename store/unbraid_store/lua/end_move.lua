-- The parts are safe in the archive, so free their memory.
local id = args.id
if not field(id, 'saved_by') then
  -- The job went meanwhile, and the sweep may have come before the blobs did.
  call('ZADD', key('blobs'), whole(now), args.attempt)
  return
end
list_blobs(id)
for _, part in ipairs(args.parts) do call('UNLINK', key('job', id, part)) end
call('HDEL', key('job', id), 'summary', 'moving_until')
call('ZREM', key('resident'), id)
-- Without its summary the hash fits Redis's compact form, which only a new hash is given.
local fields, expires = view(id), field(id, 'expires_at')
call('DEL', key('job', id))
call('HSET', key('job', id), unpack(fields))
call('PEXPIREAT', key('job', id), whole(expires / 1e3))
