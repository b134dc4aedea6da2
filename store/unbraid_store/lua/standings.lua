-- For the baselines of an owner, or the one named: what its state is made from.
local function standing(name, base)
  local function last(part, latest)
    return call('ZREVRANGEBYSCORE', base .. part, latest, '-inf', 'LIMIT', 0, 1)[1]
  end
  -- One record from a logger with a wrong clock must not be the last for years.
  local latest = whole(now + args.ahead_seconds * 1e6)
  if not last(':history', latest) then latest = '+inf' end
  local calm = last(':ok', latest)
  return {
    name,
    last(':history', latest) or '',
    call('ZCOUNT', base .. ':changed', calm and '(' .. calm or '-inf', latest),
    tonumber(call('HGET', base, 'persistence')),
    call('ZCARD', base .. ':history'),
  }
end

local fleet, found = key('baselines', args.owner), {}
for _, name in ipairs(args.name and {args.name} or call('HKEYS', fleet)) do
  local base = call('HGET', fleet, name)
  if base then table.insert(found, standing(name, base)) end
end
return found
