#!lua flags=allow-oom
-- Starts and drops generations of locks. A generation is a set, named for the time of its start
-- by Redis's clock. Every batch asks every generation, so there are only about four.
--
-- ARGV: the window in milliseconds, the cap on locks, whether to note that there is a replica.
-- Returns the number of locks, and the window in force.
local base = KEYS[1]
local list = base .. ':generations'
local window, max_locks = assert(tonumber(ARGV[1])), assert(tonumber(ARGV[2]))
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

if ARGV[3] == '1' then redis.call('HSETNX', base, 'replicated', 1) end

local starts, sizes, total = redis.call('LRANGE', list, 0, -1), {}, 0
for index, start in ipairs(starts) do
  sizes[index] = redis.call('SCARD', base .. ':locks:' .. start)
  total = total + sizes[index]
end

local newest = #starts
if newest > 0 and sizes[newest] > 0 then
  local age = now - starts[newest]
  if age >= window / 3 or (age > 0 and sizes[newest] >= max_locks / 4) then
    starts[newest + 1] = string.format('%d', now)
    redis.call('RPUSH', list, starts[newest + 1])
  end
end

for oldest = 1, #starts - 1 do
  local ended = starts[oldest + 1]
  local is_expired = now - ended > window
  if not is_expired and total <= max_locks then break end
  -- Letting a large set expire would block Redis; UNLINK frees it in the background.
  redis.call('UNLINK', base .. ':locks:' .. starts[oldest])
  redis.call('LPOP', list)
  redis.call('HSET', base, 'forgotten_until', ended)
  total = total - sizes[oldest]
end

local forgotten_until = tonumber(redis.call('HGET', base, 'forgotten_until')) or 0
return { total, math.max(0, math.min(window, now - forgotten_until)) }
