-- Publishes what a worker is and which queues it serves, and tells its consumers.
-- ARGV: worker, lease in ms, queues, description.
-- flags: allow-oom
-- include: place
local worker, serves = ARGV[1], ARGV[3]
call('ZADD', prefix .. 'workers', now + ARGV[2], worker)
call('HSET', prefix .. 'roster', worker, serves .. '\n' .. ARGV[4])
for _, consumer in ipairs(call('SMEMBERS', prefix .. 'crew:' .. worker)) do
  if call('HGET', HELD .. consumer, SERVES) ~= serves then
    call('HSET', HELD .. consumer, SERVES, serves)
    ring('\t' .. consumer)
  end
end
return 1
