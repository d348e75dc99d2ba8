-- Posts generic messages with fresh ids; every fifth request repeats an earlier one.
-- Its first argument, a word, sets this run's ids apart from those of other runs. A second one
-- limits the number of fresh ids.
-- luacheck: globals init request setup done issued distinct, read globals wrk
local format, random = string.format, math.random
local body = '{"id":"%s-%010d","from":"+1%d55501%02d","to":"+1202555010%d",'
  .. '"text":"Your code is 482913. Reply STOP to end."}'
local template, run, most, worker

local function fill(text, id)
  return format(text, run, id, 201 + id % 9, id % 97, id % 10)
end

function init(arguments)
  run, most = arguments[1], tonumber(arguments[2])
  local length = #fill(body, 0)
  template = wrk.format("POST", nil, nil, string.rep(" ", length)):sub(1, -length - 1) .. body
  issued, distinct = 0, 0
end

function request()
  issued = issued + 1
  if issued % 5 == 0 or distinct == most then
    return fill(template, random(distinct))
  end
  distinct = distinct + 1
  return fill(template, distinct)
end

function setup(thread)
  worker = thread
end

function done(summary, latency)
  local errors = summary.errors
  print(format(
    '{"issued":%d,"distinct":%d,"answered":%d,"refused":%d,"failed":%d,"elapsed_us":%d,"p99_us":%d}',
    worker:get("issued"), worker:get("distinct"), summary.requests, errors.status,
    errors.connect + errors.read + errors.write + errors.timeout,
    summary.duration, latency:percentile(99)))
end
