-- Lets a consumer exchange, under its worker's lease. A worker's consumers all serve the same queues.
-- flags: allow-oom
local worker, consumer, turn, lease, queues = unpack(ARGV)
call('HSETNX', META, 'began', now_text)
call('ZADD', WORKERS, 'GT', now + lease, worker)
call('SADD', CONSUMERS .. worker, consumer)
call('HSETNX', HELD .. consumer, TURN, turn)
local entry = call('HGET', ROSTER, worker)
call('HSET', HELD .. consumer, SERVES, entry and match(entry, '^[^\n]*') or queues)
