#!lua flags=allow-oom
-- Removes settled chunks, and sends their lanes to the back of the line. Running it twice is harmless.
--
-- ARGV: for each lane, its name, the number of chunks, and each chunk's id and count.
-- Returns how many entries had vanished from lanes without being released.
local base = KEYS[1]
local backlog = base .. ':backlog'
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local vanished, index = 0, 1
while index <= #ARGV do
  local name, chunk_count = ARGV[index], assert(tonumber(ARGV[index + 1]))
  local stream = base .. ':lane:' .. name
  local turns = base .. (string.sub(name, 1, 9) == 'critical:' and ':turns:critical' or ':turns:rest')
  local depth = tonumber(redis.call('HGET', backlog, name)) or 0
  for chunk = index + 2, index + 2 * chunk_count, 2 do
    if redis.pcall('XDEL', stream, ARGV[chunk]) == 1 then depth = depth - ARGV[chunk + 1] end
  end
  index = index + 2 + 2 * chunk_count

  -- A key of another type gives an error, and that lane keeps its lease until it is repaired.
  local length = redis.pcall('XLEN', stream)
  if length == 0 then
    vanished = vanished + math.max(depth, 0)
    redis.call('HDEL', backlog, name)
    redis.call('ZREM', turns, name)
  elseif type(length) == 'number' then
    redis.call('HSET', backlog, name, math.max(depth, length))
    redis.call('ZADD', turns, now, name)
  end
end
return vanished
