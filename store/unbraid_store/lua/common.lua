-- Comes before every script. Times are microseconds on the clock of Redis.
local args = cjson.decode(ARGV[1])
local call = redis.call
local time = call('TIME')
local now = time[1] * 1e6 + time[2]
local ATTEMPTS = 3

local function key(...) return 'unbraid:' .. table.concat({...}, ':') end
local function whole(number) return string.format('%.0f', number) end
local function field(id, name) return call('HGET', key('job', id), name) end
local function view(id) return call('HGETALL', key('job', id)) end
local function count(name) call('HINCRBY', key('stats'), name, 1) end

if (call('GET', key('format')) or FORMAT) ~= FORMAT then
  return redis.error_reply('FORMAT the data was written by a later version of Unbraid')
end

-- A time that no other event has, so that it can order a list and be its cursor.
local function tick()
  local moment = whole(math.max(now, (call('GET', key('clock')) or 0) + 1))
  call('SET', key('clock'), moment)
  return moment
end

-- Send "take the next job", in version 2 of Celery's protocol. Sent from here, it needs no write
-- of its own to wait for. One that nobody has taken yet is enough: each claim sends the next.
local function wake()
  if call('LLEN', WAKE_QUEUE) > 0 then return end
  local id = tick()
  call('LPUSH', WAKE_QUEUE, cjson.encode({
    body = '[[], {}, null]',
    ['content-type'] = 'application/json',
    ['content-encoding'] = 'utf-8',
    headers = {lang = 'py', task = WAKE_TASK, id = id},
    properties = {
      correlation_id = id,
      delivery_tag = id,
      delivery_info = {exchange = '', routing_key = WAKE_QUEUE},
    },
  }))
end

-- Histograms have a bucket for each power of two.
local function observe(name, since)
  local seconds = math.max(now - since, 1) / 1e6
  count(name .. ':' .. whole(math.ceil(math.log(seconds) / math.log(2))))
  call('HINCRBY', key('stats'), name .. '_microseconds', whole(seconds * 1e6))
end

-- Set the bytes that are promised to a job and not yet written.
local function reserve(id, bytes)
  local before = call('HGET', key('reservations'), id) or 0
  call('INCRBY', key('reserved'), whole(bytes - before))
  if bytes > 0 then
    call('HSET', key('reservations'), id, whole(bytes))
  else
    call('HDEL', key('reservations'), id)
  end
end

-- An owner's list of queued jobs is its queue. The owner served longest ago goes next.
local function set_status(id, status)
  local owner, before, created = unpack(call('HMGET', key('job', id), 'owner', 'status', 'created_at'))
  if before then call('ZREM', key('list', owner, before), id) end
  call('ZADD', key('list', owner, status), created, id)
  call('HSET', key('job', id), 'status', status)
  if call('EXISTS', key('list', owner, 'queued')) == 1 then
    call('ZADD', key('turns'), call('HGET', key('served'), owner) or 0, owner)
  else
    call('ZREM', key('turns'), owner)
  end
  if before == 'running' then
    call('ZREM', key('leases'), id)
    call('HDEL', key('job', id), 'token')
  end
end

local function is_open(id)
  local status = field(id, 'status')
  return status == 'queued' or status == 'running'
end

local announce_end -- defined in outbox.lua

-- End a job: the one place where that happens. Returns the time.
local function close(id, status, failure)
  local job, finished = key('job', id), tick()
  local owner, once = field(id, 'owner'), field(id, 'once')
  local expires = finished + field(id, 'job_seconds') * 1e6
  if field(id, 'status') == 'running' then observe('run', field(id, 'started_at')) end
  set_status(id, status)
  call('HSET', job, 'finished_at', finished, 'expires_at', whole(expires))
  if failure then call('HSET', job, 'error', failure) end
  call('ZADD', key('list', owner, 'finished'), finished, id)
  call('ZADD', key('expiring'), whole(expires), owner .. ':' .. id)
  call('UNLINK', key('job', id, 'input'))
  reserve(id, 0)
  call('PEXPIREAT', job, whole(expires / 1e3))
  if once then call('PEXPIREAT', once, whole(expires / 1e3)) end
  count(status)
  call('PUBLISH', CHANNELS .. 'ended', id)
  announce_end(id)
  return finished
end

local function fail(id, code, detail, retryable)
  close(id, 'failed', cjson.encode({code = code, detail = detail, retryable = retryable}))
end

local function cancel(id)
  if field(id, 'status') == 'running' then call('PUBLISH', CHANNELS .. 'workers', id) end
  if is_open(id) then close(id, 'cancelled') end
end

local function requeue(id)
  set_status(id, 'queued')
  call('HSET', key('job', id), 'progress', 0)
  call('HDEL', key('job', id), 'started_at')
  wake()
end

-- An attempt came to nothing: queue the job again, in its old place, or give up.
local function retry(id, code, cause)
  if tonumber(field(id, 'attempts')) < ATTEMPTS then
    count('retries')
    return requeue(id)
  end
  fail(id, code, cause .. ' The job was tried ' .. ATTEMPTS .. ' times. Send a shorter record, ' ..
    'ask for fewer sources, set keep to "summary", or give the workers more memory.', false)
end

-- Whether this token is the live one. A job past its deadline fails here.
local function holds(id, token)
  if field(id, 'token') ~= token then return false end
  local deadline = tonumber(field(id, 'deadline'))
  if deadline and now - field(id, 'started_at') > deadline * 1e6 then
    fail(id, 'deadline_exceeded', 'The job ran past its deadline of ' .. deadline ..
      ' s. Allow it longer, or send a shorter record.', true)
    return false
  end
  return true
end

-- Take a job out of every list that it can be in.
local function unlist(owner, id)
  for _, list in ipairs({'all', 'finished', 'succeeded', 'failed', 'cancelled'}) do
    call('ZREM', key('list', owner, list), id)
  end
  call('ZREM', key('expiring'), owner .. ':' .. id)
  -- An expired job can no longer say which baseline's list it is in.
  local list = call('HGET', key('listed'), id)
  if list then
    call('ZREM', list, id)
    call('HDEL', key('listed'), id)
  end
end
