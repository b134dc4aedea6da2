-- Shared by reserve and submit.

-- The answer for a request that was accepted before, if it was.
local function repeated()
  if call('EXISTS', key('job', args.id)) == 1 then return {'accepted', view(args.id)} end
  local first = args.once and call('GET', args.once)
  if not first then return nil end
  if field(first, 'digest') ~= args.digest then return {'key_reused'} end
  return {'repeated', view(first)}
end

-- The answer for a request that there is no room for, if there is none.
local function refused()
  if call('ZSCORE', key('staging'), args.id) then return nil end
  if call('ZCARD', key('list', args.owner, 'queued')) >= args.queue_depth then
    return {'queue_full'}
  end
  return no_room(args.input_bytes + args.result_bytes)
end
