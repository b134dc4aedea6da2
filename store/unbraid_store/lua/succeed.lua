-- Publish a staged result, under the live token alone. ARGV[2] is the summary, and ARGV[3]
-- its entry in a baseline's history: the job has both or neither.
local id, job = args.id, key('job', args.id)
local function staged(part) return key('staged', args.token, part) end

local live = holds(id, args.token)
for part, fields in pairs(args.parts) do
  if live and call('HLEN', staged(part)) ~= fields then
    retry(id, 'result_lost', 'Redis lost part of the result while it was being written.')
    live = false
  end
end
if not live then
  for part in pairs(args.parts) do call('UNLINK', staged(part)) end
  return field(id, 'saved_by') == args.token
end

local job_seconds = tonumber(field(id, 'job_seconds'))
local arrays_seconds = math.min(field(id, 'arrays_seconds'), job_seconds)
call('HSET', job, 'summary', ARGV[2], 'progress', 1, 'saved_by', args.token)
if args.entry then record(args.entry, field(id, 'created_at'), unpack(ARGV, 3)) end
local finished = close(id, 'succeeded')
for part in pairs(args.parts) do
  local expires = finished + (part == 'arrays' and arrays_seconds or job_seconds) * 1e6
  if part == 'arrays' then call('HSET', job, 'arrays_expire_at', whole(expires)) end
  call('RENAME', staged(part), key('job', id, part))
  call('PEXPIREAT', key('job', id, part), whole(expires / 1e3))
end
return 1
