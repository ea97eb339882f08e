-- Discards the waiting jobs of some queues, one page of all jobs at a time. Their barriers are told.
-- ARGV: sender, call number, cursor, queues.
-- Reply: '<next cursor> <how many were discarded>'.
-- flags: allow-oom
-- include: more_effects withdraw repeatable
return repeatable(function()
  local page, purged = call('HSCAN', JOBS, ARGV[3], 'COUNT', BATCH), 0
  for at = 1, #page[2], 2 do
    local key, job = page[2][at], parse(page[2][at + 1])
    -- A job with a fate, or one that gathers others, still has a failure path to run.
    local disposable = job and job.fate == '' and job.waits_on == ''
    if disposable and string.find(ARGV[4], '\t' .. job.queue .. '\t', 1, true) and withdraw(key, job) then
      forget({key})
      tell_waiters(job.id)
      if job.barrier ~= '' then arrive(job.barrier, job.slot, '') end
      if call('EXISTS', READY .. job.queue) == 0 then call('ZREM', HEADS, job.queue) end
      purged = purged + 1
    end
  end
  announce()
  return page[1] .. ' ' .. purged
end)
