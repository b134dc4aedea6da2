-- Events wait here until their receiver has taken them.

-- How long a sender has an event to itself: longer than an attempt can take.
local SENDING = 12e6

-- The events of one subject go out in order, so that a retried old state cannot follow a new one.
-- `lane` is 'jobs' or 'baselines'. They are served apart, so that an alarm waits for no job.
local function post(lane, subject, event)
  local queue = key('outbox', 'queue', redis.sha1hex(subject .. ' ' .. event.url))
  event.at = tick()
  -- A new event cuts short the backoff of those before it.
  local wait = call('RPUSH', queue, cjson.encode(event)) > 1 and SENDING or 0
  call('ZADD', key('outbox', lane), 'LT', whole(now + wait), queue)
  call('HINCRBY', key('webhooks', event.owner), 'waiting', 1)
end

-- The event holds no copy of the job, which is read when the event is sent.
function announce_end(id)
  local url = cjson.decode(field(id, 'webhook_url') or 'null')
  if url == cjson.null then return end
  local status = field(id, 'status')
  post('jobs', id, {
    owner = field(id, 'owner'),
    url = url,
    type = 'job.' .. status,
    data = cjson.encode({id = id, status = status}),
  })
end
