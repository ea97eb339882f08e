-- Reply: the id's native result or false, and {state, key, record} for each live delivery.
-- flags: no-writes
-- include: deliveries
local id, with_records = unpack(ARGV)

local function is_under_lapsed_lease(key)
  for _, worker in ipairs(call('ZRANGEBYSCORE', WORKERS, '-inf', now_text)) do
    for _, consumer in ipairs(call('SMEMBERS', CONSUMERS .. worker)) do
      if call('HEXISTS', HELD .. consumer, key) == 1 then return true end
    end
  end
  return false
end

local function state_of(key, job)
  if is_withdrawn(key) then return 'aborted' end
  local parked = call('HGET', PARKED, key)
  if parked then return parked == '' and 'blocked' or tonumber(job.due) > now and 'scheduled' or 'queued' end
  if call('ZSCORE', READY .. job.queue, key) then return 'queued' end
  local due = call('ZSCORE', SCHEDULED, key)
  if due then return tonumber(due) > now and 'scheduled' or 'queued' end
  return is_under_lapsed_lease(key) and 'lost' or 'running'
end

local live = {}
for _, key in ipairs(deliveries_of(id)) do
  local job = load_job(key)
  if job then live[#live + 1] = {state_of(key, job), key, with_records == '1' and job.record or ''} end
end
return {call('GET', RESULT .. id), live}
