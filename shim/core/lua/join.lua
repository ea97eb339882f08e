-- Lets a consumer exchange, under its worker's lease. A worker's consumers all serve the same queues.
-- ARGV: worker, consumer, turn, lease in ms, queues.
-- flags: allow-oom
local worker, consumer = ARGV[1], ARGV[2]
call('ZADD', prefix .. 'workers', 'GT', now + ARGV[4], worker)
call('SADD', prefix .. 'crew:' .. worker, consumer)
call('HSETNX', HELD .. consumer, TURN, ARGV[3])
local roster = call('HGET', prefix .. 'roster', worker)
call('HSET', HELD .. consumer, SERVES, roster and match(roster, '^[^\n]*') or ARGV[5])
return 1
