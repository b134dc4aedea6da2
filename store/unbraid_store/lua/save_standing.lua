-- Write a standing and the events of its changes, unless it was written or invalidated since it
-- was read. ARGV[2] is the standing, and ARGV[3] its evidence, which now holds `taken` entries more.
local base = args.base
if call('EXISTS', base) == 0 or (call('HGET', base, 'turn') or '') ~= args.turn then return 0 end

call('HSET', base, 'standing', ARGV[2], 'evidence', ARGV[3], 'turn', tick())
call('LTRIM', base .. ':pending', args.taken, -1)
local due = call('EXISTS', base .. ':pending') == 1 and 0 or args.due
if due then call('ZADD', key('standings'), due, base) else call('ZREM', key('standings'), base) end

local url = call('HGET', base, 'webhook_url') or ''
for _, event in ipairs(url ~= '' and args.events or {}) do
  post('baselines', base, {owner = args.owner, url = url, type = event.type, data = event.data})
end
return 1
