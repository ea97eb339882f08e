-- Publishes a worker's tasks with their rules and profiles, under its lease, and tells its consumers.
-- flags: allow-oom
-- include: rules
local worker, lease = ARGV[1], ARGV[2]
local own, limited, profiles = WORKER_RULES .. worker, {}, {}
local fields = {JOINED, call('HGET', own, JOINED) or call('HINCRBY', META, 'sequence', 1)}
for at = 3, #ARGV, 3 do
  append(fields, ARGV[at], ARGV[at + 1])
  if ARGV[at + 1] ~= '' then limited[#limited + 1] = ARGV[at] end
  if ARGV[at + 2] ~= '' then append(fields, PROFILE .. ARGV[at], ARGV[at + 2]) end
  append(profiles, ARGV[at], ARGV[at + 2])
end
-- Senders read this copy while no worker has the task, as between two deploys.
call_for_each('HSET', PROFILES, profiles)
call('PEXPIRE', PROFILES, 30 * DAY)
call('ZADD', WORKERS, 'GT', now + lease, worker)
call('DEL', own)
call_for_each('HSET', own, fields)
elect_rules(limited)
if call('EXISTS', TIMERS) == 1 then
  for _, consumer in ipairs(call('SMEMBERS', CONSUMERS .. worker)) do wake(OWN_MARKER .. consumer) end
end
wake_consumers()
