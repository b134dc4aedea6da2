-- Forget blobs that were deleted, unless a late writer has listed them again.
for _, entry in ipairs(args.entries) do
  if (tonumber(call('ZSCORE', key('blobs'), entry)) or 0) <= args.due_at then
    call('ZREM', key('blobs'), entry)
  end
end
