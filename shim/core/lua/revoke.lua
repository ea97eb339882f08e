-- Ends ids' waiting deliveries, flags their running ones, and leaves a mark for later ones.
-- ARGV: sender, call number, the mark's life in ms, signal ('' lets running jobs finish),
--       then for each id: the id and one effect ('', '' for none) to apply if that ended the job.
-- Reply: a letter for each id: w if it was waiting, r if it is running, - if it has no delivery.
-- flags: allow-oom
-- include: effects withdraw repeatable
local life, signal = ARGV[3], ARGV[4]

local function revoke(id, has_effect)
  local found, waiting = '-', {}
  for _, key in ipairs(deliveries_of(id)) do
    local job = load_job(key)
    if job and job.fate ~= 'recorded' and not match(job.fate, '^aborted') then
      if call('HGET', PARKED, key) == '' then
        -- It stays behind its barrier, to finalize with all that the members leave.
        waiting[key] = job
      elseif withdraw(key, job) then
        -- Under a key that is not the id's, so that a unique job may start afresh at once.
        local final = new_key(id)
        forget({key})
        waiting[final] = job
        make_ready(final, job.queue, FINALIZE)
      else
        if signal == '' then call('HSETNX', STOPS, key, '') else call('HSET', STOPS, key, signal) end
        found = 'r'
      end
      if found == '-' then found = 'w' end
    end
  end
  for key, job in pairs(waiting) do
    job.fate = has_effect and found == 'w' and 'aborted:announced' or 'aborted'
    save(key, job)
  end
  return found
end

return repeatable(function()
  local answer = ''
  call('ZREMRANGEBYSCORE', REVOKED, '-inf', now)
  for at = 5, #ARGV, 3 do
    local id, has_effect = ARGV[at], ARGV[at + 1] ~= ''
    call('ZADD', REVOKED, 'GT', now + life, id)
    local found = revoke(id, has_effect)
    if found == 'w' and has_effect then apply(ARGV, at + 1, at + 2) end
    answer = answer .. found
  end
  if call('PTTL', REVOKED) < tonumber(life) then call('PEXPIRE', REVOKED, life) end
  -- Only a nudge to renew now: a worker that misses it learns at its next renewal.
  if signal ~= '' and string.find(answer, 'r') then call('PUBLISH', channels .. 'control', '') end
  announce()
  return answer
end)
