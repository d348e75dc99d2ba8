#!lua flags=allow-oom
-- Claims an empty partition for a ledger, and says whose it is. Locks from another epoch of the
-- same ledger may vouch for rows that a restored backup lacks, so adopting an epoch drops them.
--
-- ARGV: format, ledger, epoch, partition count, a random id, whether to adopt the epoch.
-- Returns the first five as stored, whether locks are lacking, and whether it has had a replica.
local base = KEYS[1]

if redis.call('HEXISTS', base, 'ledger') == 0 then
  redis.call('HSET', base, 'format', ARGV[1], 'ledger', ARGV[2], 'epoch', ARGV[3],
    'partitions', ARGV[4], 'instance', ARGV[5], 'lacks_locks', 1)
end

local stored = redis.call('HMGET', base, 'format', 'ledger', 'epoch')
if stored[1] == ARGV[1] and stored[2] == ARGV[2] and stored[3] ~= ARGV[3] and ARGV[6] == '1' then
  for _, generation in ipairs(redis.call('LRANGE', base .. ':generations', 0, -1)) do
    redis.call('UNLINK', base .. ':locks:' .. generation)
  end
  redis.call('DEL', base .. ':generations')
  redis.call('HSET', base, 'epoch', ARGV[3], 'lacks_locks', 1)
end

return redis.call('HMGET', base,
  'format', 'ledger', 'epoch', 'partitions', 'instance', 'lacks_locks', 'replicated')
