-- Delete a stretch of a baseline's history or, without one, the baseline and all of it.
local base = args.base
if call('EXISTS', base) == 0 then return nil end
if args.stretch then
  call('ZREMRANGEBYSCORE', base .. ':history', unpack(args.stretch))
  call('ZREMRANGEBYSCORE', base .. ':digests', unpack(args.stretch))
  invalidate(base)
else
  call('UNLINK', base, base .. ':history', base .. ':digests', base .. ':pending')
  call('ZREM', key('standings'), base)
  call('HDEL', key('baselines', args.owner), args.name)
end
note_erasure()
return 1
