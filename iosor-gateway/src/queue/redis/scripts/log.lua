-- Writes a chunk of a capped log, which is a sorted set scored by position. A member starts with
-- its position, so that equal chunks stay apart.
--
-- ARGV: the chunk, then 'append', its weight and the log's capacity, or 'replace' and its position.
local log, chunk = KEYS[1], ARGV[1]
local position = assert(tonumber(ARGV[3]))

if ARGV[2] == 'append' then
  position = position + (tonumber(redis.call('ZRANGE', log, -1, -1, 'WITHSCORES')[2]) or 0)
  redis.call('ZADD', log, position, struct.pack('>I8', position) .. chunk)
  redis.call('ZREMRANGEBYSCORE', log, '-inf', position - ARGV[4])
elseif redis.call('ZREMRANGEBYSCORE', log, position, position) > 0 then
  redis.call('ZADD', log, position, struct.pack('>I8', position) .. chunk)
end
