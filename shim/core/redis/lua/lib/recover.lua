-- Puts back deliveries that ended without an outcome. Lua holds no recovery policy: it notes the fate,
-- and the next worker, which knows the task, decides whether the job runs again or only finalizes.
-- include: permits rules place dead_letters queues
local MOST_BARE_LOSSES = 3
local is_settled = {aborted = true, terminated = true, timeout = true, expired = true}

-- A recovered job has given up its permit, so the claim that takes it from the queue would also start the one behind it.
-- One that is likely to run again goes straight to the front of its line instead. Its runner still decides.
local function keeps_place(key, job, claim)
  local _, name = parse_admission(claim.admission)
  if not name or job.fate == 'recorded' or is_settled[match(job.fate, '^%a*')] then return false end
  local rule = load_task(name).rule
  if rule.is_ordered or rule.each.concurrency + rule.total.concurrency == 0 then return false end
  return job.losses <= MOST_BARE_LOSSES and (job.kind == 'native' or call('HEXISTS', SAVED, key) == 1)
end

local function recover_job(key, fate, claim)
  local job, signal = load_or_dead_letter(key), call('HGET', STOPS, key)
  call('HDEL', STOPS, key)
  if not job then return end
  local is_loss = match(fate, '^lost') or match(fate, '^crashed')
  job.losses = tonumber(job.losses) + (is_loss and 1 or 0)
  if job.fate == '' and must_wait(claim.admission or '') and not signal and job.losses <= MOST_BARE_LOSSES then
    -- The job never started: its worker was only working out its key.
    save_job(key, job)
    return line_up(key, job, (parse_admission(claim.admission)))
  end
  -- A job that was claimed after its expiry never ran its body, and must not now.
  if job.fate == '' and job.expires ~= '' and tonumber(job.expires) <= tonumber(claim.started or 0) then
    job.fate = 'expired'
  end
  local may_have_run = claim.started and job.fate ~= 'recorded' and not is_settled[match(job.fate, '^%a*')]
  -- A job that handed itself back has lost nothing.
  if may_have_run and fate ~= 'stopped:checkpoint' and not must_wait(claim.admission or '') then
    local run = table.concat({claim.consumer, claim.started, now_text, match(fate, '^%a*')}, '\t')
    call('APPEND', RUNS .. job.id, run .. '\n')
    call('PEXPIRE', RUNS .. job.id, 30 * DAY)
  end
  if call('HEXISTS', RECORDED, key) == 1 then
    job.fate = 'recorded'
  elseif not is_settled[match(job.fate, '^%a*')] then
    job.fate = signal == '' and 'aborted' or signal and 'terminated:' .. signal or fate
  end
  save_job(key, job)
  if keeps_place(key, job, claim) then return line_up(key, job, (parse_admission(claim.admission))) end
  make_ready(key, job.queue, RECOVERED)
end

-- Deleting the consumer's hash is the fence: its late outcomes find no turn. Gives how many jobs it held.
local function fence_consumer(consumer, fate)
  local held, recovered = call('HGETALL', HELD .. consumer), 0
  local journal = call('GET', JOURNAL .. consumer)
  if journal then
    call('RPUSH', ORPHANS, journal)
    call('PEXPIRE', ORPHANS, 7 * DAY)
  end
  call('DEL', HELD .. consumer, JOURNAL .. consumer)
  for at = 1, #held, 2 do
    local field, value = held[at], held[at + 1]
    if field == SERVES then
      -- The consumer may have taken a marker that it will never act on.
      for queue in each_queue(value) do
        if call('EXISTS', READY .. queue, SCHEDULED, TIMERS) > 0 then wake(queue) end
      end
      wake(OWN_MARKER .. consumer)
    elseif field ~= TURN then
      local claim = parse_claim(value, consumer)
      release_permits(field, claim)
      recover_job(field, fate, claim)
      recovered = recovered + 1
    end
  end
  return recovered
end

local function fence_worker(worker, fate)
  -- A kill at the end of a deploy's grace period is not the job's fault, so it is no loss.
  if call('SREM', STOPPING, worker) == 1 then fate = 'stopped' end
  local recovered = 0
  for _, consumer in ipairs(call('SMEMBERS', CONSUMERS .. worker)) do
    recovered = recovered + fence_consumer(consumer, fate)
  end
  call('DEL', CONSUMERS .. worker, LANES .. worker, WORKER_RULES .. worker)
  call('ZREM', WORKERS, worker)
  call('HDEL', ROSTER, worker)
  deferred().leave_selection(worker)
  elect_rules({})
  return recovered
end
