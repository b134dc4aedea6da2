-- Shared by the scripts that touch a baseline or its history. `base` is the baseline's key.
-- entries.py describes the members of a history.

-- Have the standing worked out again from the whole history.
local function invalidate(base)
  call('HDEL', base, 'evidence')
  call('HSET', base, 'turn', tick())
  call('ZADD', key('standings'), 0, base)
end

local function tag_of(member) return member:match('%x*', 17) end

-- The member at this time that is the same record. Format 1 kept one for each time, and no tag.
local function same_record(base, at, digest, known)
  local most = known and -1 or 1
  for _, member in ipairs(call('ZRANGEBYSCORE', base .. ':history', at, at, 'LIMIT', 0, most)) do
    local tag = tag_of(member)
    if tag == '' or tag:sub(1, 16) == digest then return member end
  end
end

-- Add a member that was judged at `entered`. A record that comes again is still one record.
local function enter(base, at, member, entered)
  local history, digest = base .. ':history', member:sub(17, 32)
  local known = call('ZSCORE', base .. ':digests', digest)
  if known and tonumber(known) ~= tonumber(at) then return end
  local earlier = same_record(base, at, digest, known)
  if earlier then
    -- A job that was slow, or run again, must not undo a correction that was sent after it.
    if tonumber(earlier:sub(1, 16)) > tonumber(member:sub(1, 16)) then return end
    call('ZREM', history, earlier)
    if tag_of(earlier) ~= tag_of(member) then invalidate(base) end
    member = earlier:sub(1, 16) .. member:sub(17)
  else
    call('RPUSH', base .. ':pending', entered .. member)
    call('ZADD', key('standings'), 0, base)
  end
  call('ZADD', history, at, member)
  call('ZADD', base .. ':digests', at, digest)
end

-- Enter a job's entries, which are the last arguments, unless their baseline has been deleted.
local function record(terms, submitted)
  if call('HGET', terms.base, 'origin') ~= terms.origin then return end
  for place, at in ipairs(terms.times) do
    enter(terms.base, at, submitted .. ARGV[#ARGV - #terms.times + place], whole(now))
  end
end
