-- Extend a lease and note the progress. Nil tells the worker to stop.
if not holds(args.id, args.token) then return nil end
call('ZADD', key('leases'), whole(now + args.lease_seconds * 1e6), args.id)
call('HSET', key('job', args.id), 'progress', args.progress)
return 1
