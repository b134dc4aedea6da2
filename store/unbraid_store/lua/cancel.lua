if field(args.id, 'owner') ~= args.owner then return nil end
cancel(args.id)
return view(args.id)
