-- Publishes what a worker is and which queues it serves, and tells its consumers.
-- flags: allow-oom
-- include: ready
local worker, lease, queues, description = unpack(ARGV)
call('ZADD', WORKERS, now + lease, worker)
local has_changed = match(call('HGET', ROSTER, worker) or '', '^[^\n]*') ~= queues
if has_changed then deferred().leave_selection(worker) end
call('HSET', ROSTER, worker, queues .. '\n' .. description)
for _, consumer in ipairs(call('SMEMBERS', CONSUMERS .. worker)) do
  if has_changed then
    call('HSET', HELD .. consumer, SERVES, queues)
    wake(OWN_MARKER .. consumer)
  end
end
