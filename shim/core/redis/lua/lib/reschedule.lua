-- Settles the outcomes after which the same delivery waits again: retry, requeue, defer, unclaim and line_up.
-- include: recover

-- A job without a sequence came from the queue, and is older than those that are still there.
local function return_to_line(key, job, sequence)
  line_up(key, job, sequence or call('ZCARD', line_of(job)) + 1)
end

-- A worker that lacks a task leaves its jobs in their line, and looks at that again after the delay.
local function wait_for_task(key, job, delay, worker, sequence)
  local own, field = WORKER_RULES .. worker, LACKS .. job.name
  local since = match(call('HGET', own, field) or '', '^%d+') or now_text
  call('HSET', own, field, since .. string.format(' %d', now + delay))
  if job.deferred == '' then job.deferred = now end
  save_job(key, job)
  return_to_line(key, job, sequence)
end

-- `detail` is a delay, or for line_up the key that the worker worked out.
local function reschedule(key, verb, detail, claim, worker)
  if call('HEXISTS', STOPS, key) == 1 then return recover_job(key, 'aborted', claim) end
  local job = load_or_dead_letter(key)
  if not job then return end
  local sequence = parse_admission(claim.admission)
  if verb == 'line_up' then
    local task = load_task(job.name)
    -- A worker whose task has no key may serve beside a newer one whose task has. Its jobs share the empty key.
    if job.line_key == '' and (detail ~= '' or task.rule.is_keyed) then
      set_line_key(job, detail ~= '' and detail or '%')
      save_job(key, job)
    end
    -- The offers of an ordered task have waited for this job, in every queue.
    if task.rule.is_ordered then wake_for_task(task) end
    return line_up(key, job, sequence)
  elseif verb == 'unclaim' then
    if is_fresh_call(job) and (sequence or needs_line(job)) then return return_to_line(key, job, sequence) end
    return make_ready(key, job.queue, RECOVERED)
  elseif verb == 'defer' and is_fresh_call(job) and call('HEXISTS', WORKER_RULES .. worker, job.name) == 0 then
    return wait_for_task(key, job, detail, worker, sequence)
  end
  job.due = now + detail
  if verb == 'defer' then
    if job.deferred == '' then job.deferred = now end
  else
    job.fate, job.deferred = '', ''
    stop_sharing(key, '~')
    call('HDEL', RECORDED, key)
    if verb == 'retry' then job.attempt = job.attempt + 1 end
  end
  save_job(key, job)
  place(key, job)
end
