-- Shared by the scripts that add data.

-- New work is refused above this share of the memory. The rest is for buffers, and for
-- the pages that are copied while the log is rewritten.
local USABLE = 0.8

-- The bytes in use, and the most that there may be.
local function memory()
  local info = call('INFO', 'memory')
  local function read(name) return tonumber(info:match('\n' .. name .. ':(%d+)')) or 0 end
  local limit = read('maxmemory')
  if limit == 0 then limit = read('total_system_memory') / 2 end
  return read('used_memory'), limit > 0 and limit or math.huge
end

-- The answer if so many more bytes would take the memory above that share, or fill the disk.
local function no_room(needed, share)
  local used, limit = memory()
  local room, promised = (share or USABLE) * limit, needed + (call('GET', key('reserved')) or 0)
  if needed > room then return {'never_fits'} end
  if used + promised > room then return {'memory_full'} end
  -- The log takes what is promised, and a rewrite of it takes all that there is once more.
  if args.disk_free and 2 * promised + used > args.disk_free then return {'disk_full'} end
end

-- The bytes of input that each owner has waiting or running, and their sum.
local function inputs()
  local flat, held, total = call('HGETALL', key('inputs')), {}, 0
  for place = 1, #flat, 2 do
    held[flat[place]] = tonumber(flat[place + 1])
    total = total + flat[place + 1]
  end
  return held, total
end

-- Promise room to what comes in several writes, until it is published or given up.
local function begin_staging(name, bytes)
  reserve(name, bytes)
  call('ZADD', key('staging'), whole(now + args.staging_seconds * 1e6), name)
end
