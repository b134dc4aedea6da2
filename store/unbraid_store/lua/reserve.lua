-- Hold room for a job whose input comes in several writes.
local answer = repeated() or refused()
if answer then return answer end
reserve(args.id, args.input_bytes + args.result_bytes)
call('ZADD', key('staging'), whole(now + args.staging_seconds * 1e6), args.id)
return {'reserved'}
