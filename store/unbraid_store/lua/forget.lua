-- Delete a stretch of a baseline's history or, without one, the baseline and all of it.
local base = args.base
if call('EXISTS', base) == 0 then return nil end
for _, part in ipairs({':history', ':changed', ':ok'}) do
  if args.stretch then
    call('ZREMRANGEBYSCORE', base .. part, unpack(args.stretch))
  else
    call('UNLINK', base .. part)
  end
end
if not args.stretch then
  call('UNLINK', base)
  call('HDEL', key('baselines', args.owner), args.name)
end
return 1
