-- Add entries to a history. They follow the arguments, in the order of their times and verdicts.
if call('EXISTS', args.base) == 0 then return {'absent'} end
if no_room(args.bytes) then return {'full'} end
for place, at in ipairs(args.times) do
  enter(args.base, at, args.verdicts[place], nil, ARGV[place + 1])
end
return {'saved'}
