-- Ends ids' waiting deliveries, flags their running ones, and leaves a mark for later ones.
-- A signal of '' lets running jobs finish. An id's effects apply only if this ends its job.
-- Reply: a JSON list that says for each id whether it was 'waiting', 'running' or 'absent'.
-- flags: allow-oom
-- include: effects withdraw repeatable
local mark_life, signal, targets = take(), take(), {}
for index = 1, tonumber(take()) do targets[index] = {id = take(), effects = take_list()} end

local function revoke(id, has_effects)
  local found, waiting = 'absent', {}
  for _, key in ipairs(deliveries_of(id)) do
    local job = load_job(key)
    if job and job.fate ~= 'recorded' and not match(job.fate, '^aborted') then
      if call('HGET', PARKED, key) == '' then
        -- The job stays behind its barrier, to finalize with all that the members leave.
        waiting[key] = job
      elseif withdraw(key, job) then
        local final = withdrawn_key(id)
        delete_records({key})
        call('HDEL', SAVED, key)
        waiting[final] = job
        make_ready(final, job.queue, FINALIZE)
      else
        if signal == '' then call('HSETNX', STOPS, key, '') else call('HSET', STOPS, key, signal) end
        found = 'running'
      end
      if found == 'absent' then found = 'waiting' end
    end
  end
  for key, job in pairs(waiting) do
    job.fate = has_effects and found == 'waiting' and 'aborted:announced' or 'aborted'
    save_job(key, job)
  end
  return found
end

return repeatable(function()
  local states, any_running = {}, false
  call('ZREMRANGEBYSCORE', REVOKED, '-inf', now)
  for index, target in ipairs(targets) do
    call('ZADD', REVOKED, 'GT', now + mark_life, target.id)
    states[index] = revoke(target.id, #target.effects > 0)
    if states[index] == 'waiting' then apply(target.effects) end
    any_running = any_running or states[index] == 'running'
  end
  if call('PTTL', REVOKED) < tonumber(mark_life) then call('PEXPIRE', REVOKED, mark_life) end
  -- The message only asks workers to renew now. One that misses it learns at its next renewal.
  if signal ~= '' and any_running then call('PUBLISH', channels .. 'control', '') end
  wake_consumers()
  return cjson.encode(states)
end)
