-- Shared by reserve and submit.

-- The answer for a request that was accepted before, if it was.
local function repeated()
  if call('EXISTS', key('job', args.id)) == 1 then return {'accepted', view(args.id)} end
  local first = args.once and call('GET', args.once)
  if not first then return nil end
  if field(first, 'digest') ~= args.digest then return {'key_reused'} end
  return {'repeated', view(first)}
end

-- Half of the room for inputs is split evenly among the owners. The other half goes to whoever
-- comes first. An owner with nothing waiting may send one record of any size that fits.
local function over_share()
  local held, total = inputs()
  if args.owners < 2 or not held[args.owner] then return false end
  held[args.owner] = held[args.owner] + args.input_bytes
  local used, limit = memory()
  local common = (USABLE * limit - used + total) / 2
  local own, borrowed = common / args.owners, 0
  for _, bytes in pairs(held) do borrowed = borrowed + math.max(0, bytes - own) end
  return held[args.owner] > own and borrowed > common
end

-- The answer for a request that there is no room for, if there is none.
local function refused()
  if call('ZSCORE', key('staging'), args.id) then return nil end
  if call('ZCARD', key('list', args.owner, 'queued')) >= args.queue_depth then
    return {'queue_full'}
  end
  return no_room(args.input_bytes) or (over_share() and {'share_full'})
end
