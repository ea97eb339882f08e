-- ARGV: worker.
-- Reply: {consumer, started, key, record} for each job that the worker is running.
-- flags: no-writes
local reply = {}
for _, consumer in ipairs(call('SMEMBERS', prefix .. 'crew:' .. ARGV[1])) do
  local held = call('HGETALL', HELD .. consumer)
  for at = 1, #held, 2 do
    local record = call('HGET', JOBS, held[at])
    if record then reply[#reply + 1] = {consumer, match(held[at + 1], '^%d+'), held[at], record} end
  end
end
return reply
