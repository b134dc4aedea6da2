-- Note that a worker is alive. Returns whether this server has its subscription.
call('ZREMRANGEBYSCORE', key('workers'), 0, whole(now))
call('ZADD', key('workers'), whole(now + args.seconds * 1e6), args.channel)
return call('PUBSUB', 'NUMSUB', args.channel)[2]
