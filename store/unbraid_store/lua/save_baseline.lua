-- Write a baseline, unless it was written since it was read. ARGV[2] is the document.
local base, fleet = args.base, key('baselines', args.owner)
local revision = call('HGET', base, 'revision') or ''
if revision == args.revision then return {'saved'} end
if revision ~= args.read_revision then return {'overtaken'} end
if revision == '' and call('HLEN', fleet) >= args.most then return {'too_many'} end
if no_room(#ARGV[2]) then return {'full'} end

call('SETNX', key('format'), FORMAT)
call('HSET', fleet, args.name, base)
call('HSETNX', base, 'origin', args.revision)
call('HSET', base, 'revision', args.revision, 'document', ARGV[2], 'outline', args.outline,
  'webhook_url', args.webhook_url or '')
invalidate(base)
return {'saved'}
