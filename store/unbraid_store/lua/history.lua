-- Shared by the scripts that touch a baseline's history. `base` is the baseline's key.
-- A member of the history is 16 digits that say when its job was submitted, then the entry.

-- Put an entry at its time, in the place of any other there.
local function enter(base, at, verdict, submitted, entry)
  local history = base .. ':history'
  local there = call('ZRANGEBYSCORE', history, at, at)[1]
  -- A job that was slow, or run again, must not undo a correction that was sent after it.
  if there and submitted and tonumber(there:sub(1, 16)) > tonumber(submitted) then return end
  for _, part in ipairs({':history', ':changed', ':ok'}) do
    call('ZREMRANGEBYSCORE', base .. part, at, at)
  end
  call('ZADD', history, at, (submitted or ('0'):rep(16)) .. entry)
  if verdict ~= 'unknown' then call('ZADD', base .. ':' .. verdict, at, at) end
end

-- Enter a job's entries, unless the baseline that they were compared with has been deleted.
local function record(terms, submitted, ...)
  if call('HGET', terms.base, 'origin') ~= terms.origin then return end
  for place, entry in ipairs({...}) do
    enter(terms.base, terms.times[place], terms.verdicts[place], submitted, entry)
  end
end
