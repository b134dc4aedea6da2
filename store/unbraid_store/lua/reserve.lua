-- Hold room for a job whose input comes in several writes.
local answer = repeated() or refused()
if answer then return answer end
begin_staging(args.id, args.input_bytes)
return {'reserved'}
