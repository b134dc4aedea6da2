-- Replace members of a history. Each old one and its new one follow the arguments.
if call('EXISTS', args.base) == 0 then return end
local history = args.base .. ':history'
for place = 2, #ARGV, 2 do
  local at, member = call('ZSCORE', history, ARGV[place]), ARGV[place + 1]
  if at then
    call('ZREM', history, ARGV[place])
    call('ZADD', history, at, member)
    if tag_of(member) ~= '' then call('ZADD', args.base .. ':digests', at, member:sub(17, 32)) end
  end
end
invalidate(args.base)
