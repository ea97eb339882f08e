-- ARGV: id, '1' to include records.
-- Reply: the result or false, then {state, key, record} for each live delivery.
-- flags: no-writes
-- include: record
local function state_of(key, job)
  local parked = call('HGET', PARKED, key)
  if parked then return parked == '' and 'blocked' or 'queued' end
  if call('ZSCORE', READY .. job.queue, key) then return 'queued' end
  local due = call('ZSCORE', SCHEDULED, key)
  if due then return tonumber(due) > now and 'scheduled' or 'queued' end
  return 'running'
end

local reply = {call('GET', RESULT .. ARGV[1])}
for _, key in ipairs(deliveries_of(ARGV[1])) do
  local job = load_job(key)
  if job then reply[#reply + 1] = {state_of(key, job), key, ARGV[2] == '1' and job.record or ''} end
end
return reply
