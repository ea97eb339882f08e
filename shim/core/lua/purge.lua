-- Discards the waiting jobs of some queues, one page of all jobs at a time. Their barriers are told.
-- ARGV: sender, call number, cursor, queues, when the purge began (0 for now).
-- Reply: '<next cursor> <how many were discarded> <when the purge began>'.
-- flags: allow-oom
-- include: more_effects withdraw repeatable
local began = ARGV[5] == '0' and now or tonumber(ARGV[5])
local may_run = {[''] = true, lost = true, crashed = true, stopped = true}

local function purge(key, job)
  -- A step that this very purge released only has its failure to report.
  local released = job.waits_on ~= '' and tonumber(job.due) >= began and tonumber(job.due) <= now
  if released or not may_run[match(job.fate, '^%a*')] or not withdraw(key, job) then return false end
  forget({key})
  call('HDEL', RECORDED, key)
  tell_waiters(job.id)
  if job.fate ~= '' or job.waits_on ~= '' then
    -- It has started before, or ends a workflow, so it has a failure path to run.
    local final = new_key(job.id)
    job.fate = 'aborted:announced'
    save(final, job)
    make_ready(final, job.queue, FINALIZE)
  elseif job.barrier ~= '' then
    arrive(job.barrier, job.slot, '')
  end
  if call('EXISTS', READY .. job.queue) == 0 then call('ZREM', HEADS, job.queue) end
  return true
end

return repeatable(function()
  local page, purged = call('HSCAN', JOBS, ARGV[3], 'COUNT', BATCH), 0
  for at = 1, #page[2], 2 do
    local key, job = page[2][at], parse(page[2][at + 1])
    if job and string.find(ARGV[4], '\t' .. job.queue .. '\t', 1, true) and purge(key, job) then
      purged = purged + 1
    end
  end
  announce()
  return page[1] .. ' ' .. purged .. ' ' .. began
end)
