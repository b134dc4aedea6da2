-- An owner's secrets, newest first. `fresh` becomes the first one, or with `rotate` the next.
local owner = key('webhooks', args.owner)
local current = call('HGET', owner, 'secret')
if not current or (args.rotate and current ~= args.fresh) then
  if current then call('SET', owner .. ':previous', current, 'EX', args.overlap_seconds) end
  current = args.fresh
  call('HSET', owner, 'secret', current)
end
return {current, call('GET', owner .. ':previous') or nil}
