-- Accept a job. Its input is staged already, or else follows the arguments.
local id, staged, input = args.id, key('staged', args.id), key('job', args.id, 'input')
local answer = repeated() or refused()
if not answer and #ARGV == 1 and call('HLEN', staged) ~= args.input_fields then
  answer = {'input_lost'}
end
end_staging(id)
if answer then
  call('UNLINK', staged)
  return answer
end

if #ARGV > 1 then
  call('HSET', input, unpack(ARGV, 2))
else
  call('RENAME', staged, input)
  call('PERSIST', input)
end
local created = tick()
local fields = {'id', id, 'owner', args.owner, 'created_at', created, 'attempts', 0, 'progress', 0}
for name, value in pairs(args.fields) do
  table.insert(fields, name)
  table.insert(fields, value)
end
call('HSET', key('job', id), unpack(fields))
if args.once then
  call('SET', args.once, id)
  call('HSET', key('job', id), 'once', args.once, 'digest', args.digest)
end
call('SETNX', key('format'), FORMAT)
call('ZADD', key('list', args.owner, 'all'), created, id)
if args.list then
  call('ZADD', args.list, created, id)
  call('HSET', key('listed'), id, args.list)
end
set_status(id, 'queued')
hold_input(id, args.input_bytes)
count('submitted')
wake()
return {'accepted', view(id)}
