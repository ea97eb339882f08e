-- Reply: a task's profile on the newest worker that has the task, or else as it was last published, or false.
-- flags: no-writes
local name = ARGV[1]
local newest, profile = 0, call('HGET', PROFILES, name)
for _, worker in ipairs(call('ZRANGE', WORKERS, 0, -1)) do
  local joined, rule, own = unpack(call('HMGET', WORKER_RULES .. worker, JOINED, name, PROFILE .. name))
  if rule and tonumber(joined or 0) > newest then newest, profile = tonumber(joined), own or '' end
end
return profile
