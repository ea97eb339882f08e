-- Takes waiting jobs out of the queue for another system, and keeps them in EXPORTED until that has them.
-- A job that has started, has a failure path to run, is parked behind a barrier or arrives at one stays.
-- flags: allow-oom
-- include: withdraw
local keys = ARGV
for _, key in ipairs(keys) do
  local job = load_job(key)
  if job and job.fate == '' and job.barrier == '' and withdraw(key, job) then
    delete_records({key})
    call('HDEL', SAVED, key)
    call('HSET', EXPORTED, now .. '-' .. call('HINCRBY', META, 'sequence', 1), job.record)
    forget_if_empty(job.queue)
  end
end
wake_consumers()
