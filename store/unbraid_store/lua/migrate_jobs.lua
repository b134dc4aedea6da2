-- Format 1 reserved room for each open job's result, and kept every result in Redis.
for _, id in ipairs(args.ids) do
  if is_open(id) and not field(id, 'input_bytes') then
    local input, bytes = key('job', id, 'input'), 0
    for _, name in ipairs(call('HKEYS', input)) do bytes = bytes + call('HSTRLEN', input, name) end
    hold_input(id, bytes)
    reserve(id, 0)
    call('HSET', key('job', id), 'most_seconds', args.most_seconds)
  elseif field(id, 'summary') then
    call('ZADD', key('resident'), field(id, 'finished_at'), id)
  end
end
