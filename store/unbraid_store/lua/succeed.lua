-- Publish a result, under the live token alone. ARGV[2] is the summary, and the rest are its
-- entries in a baseline's history: the job has both or neither. `args.staged` gives the number
-- of fields of each part that was staged in Redis. The other parts are in the archive.
local id, job, attempt = args.id, key('job', args.id), args.id .. '.' .. args.token
local function staged(part) return key('staged', args.token, part) end

end_staging(args.token)
local live = holds(id, args.token)
for part, fields in pairs(args.staged) do
  if live and call('HLEN', staged(part)) ~= fields then
    retry(id, 'result_lost', 'Redis lost part of the result while it was being written.')
    live = false
  end
end
if not live then
  for part in pairs(args.staged) do call('UNLINK', staged(part)) end
  if field(id, 'saved_by') == args.token then return 1 end
  if not next(args.staged) then call('ZADD', key('blobs'), whole(now), attempt) end
  return nil
end

call('HSET', job, 'summary', ARGV[2], 'progress', 1, 'saved_by', args.token)
if args.entry then record(args.entry, field(id, 'created_at')) end
local finished = close(id, 'succeeded')
local expires = tonumber(field(id, 'expires_at'))
local arrays_expire = math.min(finished + field(id, 'arrays_seconds') * 1e6, expires)
if args.has_arrays then call('HSET', job, 'arrays_expire_at', whole(arrays_expire)) end
for part in pairs(args.staged) do
  call('RENAME', staged(part), key('job', id, part))
  call('PEXPIREAT', key('job', id, part), whole((part == 'arrays' and arrays_expire or expires) / 1e3))
end
if not next(args.staged) or call('ZSCORE', key('blobs'), attempt) then list_blobs(id) end
call('ZADD', key('resident'), finished, id)
return 1
