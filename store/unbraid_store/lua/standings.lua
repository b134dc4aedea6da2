-- The stored standings of an owner's baselines, or of the one named. One that is stale is ''.
local fleet, found = key('baselines', args.owner), {}
for _, name in ipairs(args.name and {args.name} or call('HKEYS', fleet)) do
  local base = call('HGET', fleet, name)
  if base then
    local due = call('ZSCORE', key('standings'), base)
    local stale = due and tonumber(due) <= now
    table.insert(found, {name, not stale and call('HGET', base, 'standing') or ''})
  end
end
return found
