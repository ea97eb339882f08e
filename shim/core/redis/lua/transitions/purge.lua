-- Discards the waiting jobs of some queues, one page of all jobs at a time. Their barriers are told.
-- Reply: a `PurgedPage`, as JSON.
-- flags: allow-oom
-- include: barriers withdraw queues repeatable
local cursor, queues = take(), take()
local began = tonumber(take()) or now -- The first page has no time yet.
local may_run = {[''] = true, lost = true, crashed = true, stopped = true}

local function purge(key, job)
  -- A step that this very purge released only has its failure to report.
  local released = job.waits_on ~= '' and tonumber(job.due) >= began and tonumber(job.due) <= now
  if released or not may_run[match(job.fate, '^%a*')] or not withdraw(key, job) then return false end
  delete_records({key})
  call('HDEL', RECORDED, key)
  call('HDEL', SAVED, key)
  tell_waiters(job.id)
  if job.fate ~= '' or job.waits_on ~= '' then
    -- The job has started before, or ends a workflow, so it has a failure path to run.
    local final = withdrawn_key(job.id)
    job.fate = 'aborted:announced'
    save_job(final, job)
    make_ready(final, job.queue, FINALIZE)
  elseif job.barrier ~= '' then
    arrive(job.barrier, job.position, '')
  end
  forget_if_empty(job.queue)
  return true
end

return repeatable(function()
  local next_cursor, page = unpack(call('HSCAN', JOBS, cursor, 'COUNT', BATCH))
  local purged = 0
  for at = 1, #page, 2 do
    local key, job = page[at], parse_record(page[at + 1])
    if job and has_queue(queues, job.queue) and purge(key, job) then purged = purged + 1 end
  end
  wake_consumers()
  return cjson.encode({cursor = tostring(next_cursor), purged = purged, began = string.format('%d', began)})
end)
