-- Takes waiting jobs out of the queue for another system, and keeps them in `leaving` until that has them.
-- A job that has started, has a failure path to run or belongs to a barrier stays.
-- ARGV: delivery keys.
-- flags: allow-oom
-- include: withdraw
for _, key in ipairs(ARGV) do
  local job = load_job(key)
  if job and job.fate == '' and job.barrier == '' and job.waits_on == '' and withdraw(key, job) then
    forget({key})
    call('HSET', prefix .. 'leaving', now .. '-' .. call('HINCRBY', META, 'sequence', 1), job.record)
    if call('EXISTS', READY .. job.queue) == 0 then call('ZREM', HEADS, job.queue) end
  end
end
return 1
