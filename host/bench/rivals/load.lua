-- For wrk. Arguments: a file with a body on each line, the mean pause before a request in ms, and a prefix for names.
-- NAME in a body becomes a name that no other request has.
local bodies, sent, pause_ms, prefix = {}, 0, 0, ""

function init(arguments)
  for line in io.lines(arguments[1]) do
    bodies[#bodies + 1] = line
  end
  pause_ms, prefix = tonumber(arguments[2]), arguments[3]
  if pause_ms == 0 then
    delay = nil
  end
end

function delay()
  return math.floor(-pause_ms * math.log(1 - math.random()) + 0.5)
end

function request()
  sent = sent + 1
  return wrk.format("POST", nil, nil, (bodies[math.random(#bodies)]:gsub("NAME", prefix .. "-" .. sent)))
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format('\n{"per_s": %f, "median_us": %d, "p99_us": %d, "errors": %d}\n',
    summary.requests / summary.duration * 1e6, latency:percentile(50), latency:percentile(99),
    errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
