-- Say where a result goes: 'redis', 'archive', or 'wait' while there is room in neither.
-- `args.archive` is whether the worker can try the archive.
local PREFERRED, LAST_RESORT = 0.7, 0.95
local id, token = args.id, args.token
if not holds(id, token) then return 'stopped' end
end_staging(token)

local has_archive = call('EXISTS', key('archive')) == 1
local to_archive = has_archive and args.archive
if not no_room(args.bytes, to_archive and PREFERRED or LAST_RESORT) then
  if args.staging_seconds then begin_staging(token, args.bytes) end
  return 'redis'
end
-- The fit is done, so the time that saving it takes does not count towards a deadline.
call('HSET', key('job', id), 'saving', 1)
if to_archive then
  -- Listed before they are written. They fall due when the attempt ends without succeeding.
  call('ZADD', key('blobs'), '+inf', id .. '.' .. token)
  return 'archive'
end
-- Results expire or are deleted, but the inputs stay for as long as this job waits.
local _, limit = memory()
local _, waiting = inputs()
if has_archive or args.bytes + waiting < USABLE * limit then return 'wait' end
if args.bytes < (LAST_RESORT - USABLE) * limit then return 'wait' end
fail(id, 'store_full', 'The result does not fit in Redis, and there is no archive. Set keep to ' ..
  '"summary", or ask the operator to set UNBRAID_ARCHIVE_URL.', true)
return 'stopped'
