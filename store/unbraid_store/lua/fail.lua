-- End an attempt with a reason: for good, or with `again` as one of its three.
if not holds(args.id, args.token) then return nil end
if args.again then
  retry(args.id, args.code, args.detail)
else
  fail(args.id, args.code, args.detail, args.retryable)
end
return 1
