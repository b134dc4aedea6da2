-- Comes before every script. Times are microseconds on the clock of Redis.
local args = cjson.decode(ARGV[1])
local call = redis.call
local time = call('TIME')
local now = time[1] * 1e6 + time[2]
local ATTEMPTS = 3
-- A worker that has lost its job may go on writing blobs for a few seconds.
local LATE_WRITES = 15e6

local function key(...) return 'unbraid:' .. table.concat({...}, ':') end
local function whole(number) return string.format('%.0f', number) end
local function field(id, name) return call('HGET', key('job', id), name) end
local function view(id) return call('HGETALL', key('job', id)) end
local function count(name) call('HINCRBY', key('stats'), name, 1) end
-- Messages only save time. A script that failed on one would leave its writes half done.
local function publish(name, id) redis.pcall('PUBLISH', CHANNELS .. name, id) end

if (call('GET', key('format')) or FORMAT) ~= FORMAT then
  return redis.error_reply('FORMAT the stored data is in the format of another version of Unbraid')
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
  if call('LLEN', key(WAKE_QUEUE)) > 0 then return end
  local id = tick()
  call('LPUSH', key(WAKE_QUEUE), cjson.encode({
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

-- Set the bytes that are promised to an input or a result, and not yet published.
local function reserve(id, bytes)
  local before = call('HGET', key('reservations'), id) or 0
  call('INCRBY', key('reserved'), whole(bytes - before))
  if bytes > 0 then
    call('HSET', key('reservations'), id, whole(bytes))
  else
    call('HDEL', key('reservations'), id)
  end
end

local function end_staging(name)
  if call('ZREM', key('staging'), name) == 1 then reserve(name, 0) end
end

-- Set the bytes of input that a job counts against its owner's share.
local function hold_input(id, bytes)
  local owner, before = field(id, 'owner'), field(id, 'input_bytes') or 0
  if call('HINCRBY', key('inputs'), owner, whole(bytes - before)) <= 0 then
    call('HDEL', key('inputs'), owner)
  end
  call('HSET', key('job', id), 'input_bytes', whole(bytes))
end

-- Say when a succeeded job's blobs must go. Every blob is listed before it is written, so no
-- kill can leave one that nobody will delete.
local function list_blobs(id)
  local attempt, arrays_expire = id .. '.' .. field(id, 'saved_by'), field(id, 'arrays_expire_at')
  call('ZADD', key('blobs'), field(id, 'expires_at'), attempt)
  if arrays_expire then
    call('ZADD', key('blobs'), whole(math.max(now, arrays_expire)), attempt .. ':arrays')
  end
end

-- Note that Redis's log holds data that should be gone. One member stands for each minute.
local function note_erasure() call('ZADD', key('erasures'), whole(now), whole(now / 60e6)) end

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
    local token = field(id, 'token')
    call('ZREM', key('leases'), id)
    call('HDEL', key('job', id), 'token', 'saving')
    call('ZADD', key('blobs'), 'XX', whole(now + LATE_WRITES), id .. '.' .. token)
    end_staging(token)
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
  hold_input(id, 0)
  call('HDEL', job, 'input_bytes', 'most_seconds')
  call('PEXPIREAT', job, whole(expires / 1e3))
  if once then call('PEXPIREAT', once, whole(expires / 1e3)) end
  count(status)
  publish('ended', id)
  announce_end(id)
  return finished
end

local function fail(id, code, detail, retryable)
  close(id, 'failed', cjson.encode({code = code, detail = detail, retryable = retryable}))
end

local function cancel(id)
  if field(id, 'status') == 'running' then publish('workers', id) end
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
  local asked, most = tonumber(field(id, 'deadline')), tonumber(field(id, 'most_seconds'))
  local deadline = math.min(asked or math.huge, most or math.huge)
  if field(id, 'saving') or now - field(id, 'started_at') <= deadline * 1e6 then return true end
  local fix = 'Allow it longer, or send a shorter record.'
  if deadline == most then
    fix = 'That is the most that UNBRAID_DEADLINE_SECONDS allows. Send a shorter record, or ask less.'
  end
  fail(id, 'deadline_exceeded', 'The job ran past its deadline of ' .. deadline .. ' s. ' .. fix, true)
  return false
end

-- Take a job out of every list that it can be in.
local function unlist(owner, id)
  for _, list in ipairs({'all', 'finished', 'succeeded', 'failed', 'cancelled'}) do
    call('ZREM', key('list', owner, list), id)
  end
  call('ZREM', key('expiring'), owner .. ':' .. id)
  call('ZREM', key('resident'), id)
  note_erasure()
  -- An expired job can no longer say which baseline's list it is in.
  local list = call('HGET', key('listed'), id)
  if list then
    call('ZREM', list, id)
    call('HDEL', key('listed'), id)
  end
end
