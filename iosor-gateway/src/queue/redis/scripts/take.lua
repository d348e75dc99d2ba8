#!lua flags=allow-oom
-- Leases lanes and reads their oldest chunks. A lane's score is the time from which it is free.
-- A full Redis is emptied by taking and releasing, so both run when it is out of memory.
--
-- ARGV: about how many entries to take, the lease in milliseconds.
-- Returns, for each lane, its name and a list of chunk ids and chunks.
local MAX_LANES, READ_AHEAD = 1024, 16

local base = KEYS[1]
local limit, lease = assert(tonumber(ARGV[1])), assert(tonumber(ARGV[2]))
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local leased = {}

---@class Lane
---@field name string
---@field after string
---@field chunks string[][]|nil

---Takes at least `share` entries if the lane has them.
---@param lane Lane
---@param share number
---@return number taken, boolean may_have_more
local function take_from(lane, share)
  local taken = 0
  while true do
    local stream, wanted = base .. ':lane:' .. lane.name, math.min(READ_AHEAD, share - taken)
    local entries = redis.pcall('XRANGE', stream, lane.after, '+', 'COUNT', wanted)
    for _, entry in ipairs(entries) do
      table.insert(lane.chunks, { entry[1], entry[2][4] or '' })
      lane.after = '(' .. entry[1]
      taken = taken + (tonumber(entry[2][2]) or 1)
      if taken >= share then return taken, true end
    end
    if #entries < wanted then return taken, false end
  end
end

---Rounds of equal shares, so that what a short lane leaves goes to the long ones.
---@param turns string
---@param names string[]
---@param budget number
---@return number used
local function share_out(turns, names, budget)
  local open, leases, used = {}, {}, 0
  for index, name in ipairs(names) do open[index] = { name = name, after = '-' } end
  while used < budget and #open > 0 do
    local share, still_open = math.ceil((budget - used) / #open), {}
    for _, lane in ipairs(open) do
      if used >= budget then break end
      if not lane.chunks then
        lane.chunks = {}
        leased[#leased + 1] = { lane.name, lane.chunks }
        leases[#leases + 1], leases[#leases + 2] = now + lease, lane.name
      end
      local taken, may_have_more = take_from(lane, share)
      used = used + taken
      if may_have_more then still_open[#still_open + 1] = lane end
    end
    open = still_open
  end
  if #leases > 0 then redis.call('ZADD', turns, unpack(leases)) end
  return used
end

local critical, rest = base .. ':turns:critical', base .. ':turns:rest'
local function free_lanes(turns)
  return redis.call('ZRANGEBYSCORE', turns, '-inf', now, 'LIMIT', 0, MAX_LANES)
end
local others = free_lanes(rest)
-- Critical work goes first, but cannot starve the rest.
local reserved = #others > 0 and math.floor(limit / 4) or 0
local used = share_out(critical, free_lanes(critical), limit - reserved)
share_out(rest, others, math.max(limit - used, reserved))
return leased
