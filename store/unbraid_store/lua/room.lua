-- Shared by the scripts that add data.

-- The rest of the memory is for buffers, and for the copy that a rewrite of the log makes.
local USABLE = 0.8

-- The answer if there is no room for so many more bytes.
local function no_room(needed)
  local info = call('INFO', 'memory')
  local function read(name) return tonumber(info:match('\n' .. name .. ':(%d+)')) or 0 end
  local limit = read('maxmemory')
  if limit == 0 then limit = read('total_system_memory') / 2 end
  local promised = needed + (call('GET', key('reserved')) or 0)
  if limit > 0 and needed > USABLE * limit then return {'never_fits'} end
  if limit > 0 and read('used_memory') + promised > USABLE * limit then return {'memory_full'} end
  -- The log takes what is promised, and a rewrite of it takes all that there is once more.
  if args.disk_free and 2 * promised + read('used_memory') > args.disk_free then
    return {'disk_full'}
  end
end
