-- Shared by reserve and submit.

-- The rest of the memory is for buffers, and for the copy that a rewrite of the log makes.
local USABLE = 0.8

-- The answer for a request that was accepted before, if it was.
local function repeated()
  if call('EXISTS', key('job', args.id)) == 1 then return {'accepted', view(args.id)} end
  local first = args.once and call('GET', args.once)
  if not first then return nil end
  if field(first, 'digest') ~= args.digest then return {'key_reused'} end
  return {'repeated', view(first)}
end

-- The answer for a request that there is no room for, if there is none.
local function refused()
  if call('ZSCORE', key('staging'), args.id) then return nil end
  if call('ZCARD', key('list', args.owner, 'queued')) >= args.queue_depth then
    return {'queue_full'}
  end
  local info = call('INFO', 'memory')
  local function read(name) return tonumber(info:match('\n' .. name .. ':(%d+)')) or 0 end
  local limit = read('maxmemory')
  if limit == 0 then limit = read('total_system_memory') / 2 end
  local needed = args.input_bytes + args.result_bytes
  local promised = needed + (call('GET', key('reserved')) or 0)
  if limit > 0 and needed > USABLE * limit then return {'never_fits'} end
  if limit > 0 and read('used_memory') + promised > USABLE * limit then return {'memory_full'} end
  -- The log takes what is promised, and a rewrite of it takes all that there is once more.
  if args.disk_free and 2 * promised + read('used_memory') > args.disk_free then
    return {'disk_full'}
  end
end
