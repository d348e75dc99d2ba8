-- Locks and enqueues one batch. Redis does not roll back, so it appends first and marks last: a
-- script that dies leaves an entry without a lock, never the reverse.
--
-- ARGV: max backlog, fingerprint window, whether to force a write, the ledger's epoch, the channel
-- that wakes workers; the counts of locks, fingerprints and lanes; every lock, lane by lane; a
-- position and time of acceptance for each fingerprint; a name, count and chunk for each lane.
-- Returns an error text or '', then a position and verdict for each entry that was not stored.
-- A verdict is one of these, or the time at which a fingerprint's original was accepted.
local TWIN, LANE_FULL, FAILED = 0, -1, -2

local base = KEYS[1]
local function number(index)
  return assert(tonumber(ARGV[index]))
end
local max_backlog, fingerprint_window = number(1), number(2)
local lock_count, fingerprint_count, lane_count = number(6), number(7), number(8)
local content = base .. ':content:' .. ARGV[4] .. ':'
local locks_at = 8
local fingerprints_at = locks_at + lock_count
local lanes_at = fingerprints_at + 2 * fingerprint_count

---@type table<integer, number>
local verdicts = {}
local generations = redis.call('LRANGE', base .. ':generations', 0, -1)
for _, generation in ipairs(generations) do
  local set = base .. ':locks:' .. generation
  local held = redis.call('SMISMEMBER', set, unpack(ARGV, locks_at + 1, fingerprints_at))
  for position = 1, lock_count do
    if held[position] == 1 then verdicts[position] = TWIN end
  end
end

---@type table<number, number>, table<number, boolean>
local accepted_at, is_outdated = {}, {}
for index = fingerprints_at + 1, lanes_at, 2 do
  local position = number(index)
  accepted_at[position] = number(index + 1)
  local original = tonumber(redis.call('GET', content .. ARGV[locks_at + position]))
  if original and math.abs(accepted_at[position] - original) < fingerprint_window then
    verdicts[position] = original
  end
  -- A spool that drains late brings older times.
  is_outdated[position] = original and original > accepted_at[position]
end

---Cuts the records that have a verdict out of a lane's chunk.
---@param chunk string
---@param first number
---@param last number
---@return string
local function without_refused(chunk, first, last)
  local kept, start = {}, 1
  for position = first, last do
    local after = start + 4 + struct.unpack('<I4', chunk, start)
    if not verdicts[position] then kept[#kept + 1] = string.sub(chunk, start, after - 1) end
    start = after
  end
  return table.concat(kept)
end

local names = {}
for lane = 1, lane_count do names[lane] = ARGV[lanes_at + 3 * lane - 2] end
local depths = redis.call('HMGET', base .. ':backlog', unpack(names))
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local failure, last, new_depths, turns = '', 0, {}, { critical = {}, rest = {} }
for lane, name in ipairs(names) do
  local count, chunk = number(lanes_at + 3 * lane - 1), ARGV[lanes_at + 3 * lane]
  local first, depth, fresh = last + 1, tonumber(depths[lane]) or 0, 0
  last = last + count
  for position = first, last do
    if not verdicts[position] then
      if depth + fresh < max_backlog then fresh = fresh + 1 else verdicts[position] = LANE_FULL end
    end
  end
  if fresh > 0 then
    if fresh < count then chunk = without_refused(chunk, first, last) end
    local added = redis.pcall('XADD', base .. ':lane:' .. name, '*', 'count', fresh, 'work', chunk)
    if type(added) == 'table' then
      failure = added.err
      for position = first, last do verdicts[position] = verdicts[position] or FAILED end
    else
      new_depths[#new_depths + 1], new_depths[#new_depths + 2] = name, depth + fresh
      local tier = string.sub(name, 1, 9) == 'critical:' and turns.critical or turns.rest
      tier[#tier + 1], tier[#tier + 2] = now, name
    end
  end
end

if #new_depths > 0 then
  redis.call('HSET', base .. ':backlog', unpack(new_depths))
  local woken = 0
  for tier, lanes in pairs(turns) do
    if #lanes > 0 then
      woken = woken + redis.call('ZADD', base .. ':turns:' .. tier, 'NX', unpack(lanes))
    end
  end
  -- An ACL may forbid the channel. Workers on other nodes then look once a second.
  if woken > 0 then redis.pcall('PUBLISH', ARGV[5], '') end

  if #generations == 0 then
    generations[1] = string.format('%d', now)
    redis.call('RPUSH', base .. ':generations', generations[1])
  end
  local set = base .. ':locks:' .. generations[#generations]
  if fingerprint_count == 0 and next(verdicts) == nil then
    redis.call('SADD', set, unpack(ARGV, locks_at + 1, fingerprints_at))
  else
    local ids = {}
    for position = 1, lock_count do
      local lock, time = ARGV[locks_at + position], accepted_at[position]
      if not verdicts[position] and not time then
        ids[#ids + 1] = lock
      elseif not verdicts[position] and not is_outdated[position] then
        redis.call('SET', content .. lock, string.format('%d', time), 'PX', 2 * fingerprint_window)
      end
    end
    if #ids > 0 then redis.call('SADD', set, unpack(ids)) end
  end
elseif ARGV[3] == '1' then
  -- WAIT covers only this connection's writes, and a twin's original may be another's.
  redis.call('HINCRBY', base, 'probes', 1)
end

local refused = {}
for position, verdict in pairs(verdicts) do refused[#refused + 1] = { position, verdict } end
return { failure, refused }
