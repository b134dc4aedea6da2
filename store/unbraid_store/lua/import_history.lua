-- Add members to a history. They follow the arguments, in the order of their times.
if call('EXISTS', args.base) == 0 then return {'absent'} end
if no_room(args.bytes) then return {'full'} end
for place, at in ipairs(args.times) do
  local member = ARGV[place + 1]
  enter(args.base, at, member, member:sub(1, 16))
end
return {'saved'}
