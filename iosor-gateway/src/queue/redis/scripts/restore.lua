-- Adds locks that the ledger vouches for to the newest generation.
--
-- ARGV: the locks.
local list = KEYS[1] .. ':generations'
local newest = redis.call('LINDEX', list, -1)
if not newest then
  newest = redis.call('TIME')[1] .. '000'
  redis.call('RPUSH', list, newest)
end
redis.call('SADD', KEYS[1] .. ':locks:' .. newest, unpack(ARGV))
