-- include: staging limits

-- Gives what follows the prefix in a member of SCHEDULED, or nil if it is no timer of that kind.
local function timer_subject(member, timer_prefix)
  return match(member, '^' .. timer_prefix .. '(.*)')
end

-- Makes a batch of due jobs ready, and fires due timers.
local function promote()
  local has_unstaged = false
  for _, member in ipairs(call('ZRANGEBYSCORE', SCHEDULED, '-inf', now, 'LIMIT', 0, BATCH)) do
    local limit = parse_limit(timer_subject(member, LIMIT_TIMER))
    local stage, fault = timer_subject(member, STAGE_TIMER), timer_subject(member, FAULT_TIMER)
    if limit then
      advance_line(limit)
    elseif stage then
      if not has_unstaged and unstage(stage) then call('ZADD', SCHEDULED, now, member) end
      has_unstaged = true
    elseif fault then
      call('ZREM', SCHEDULED, member)
      add_fault_letter(match(fault, '^[^\t]*'), match(fault, '[^\t]*$'))
    else
      call('ZREM', SCHEDULED, member)
      local job = load_or_dead_letter(member)
      if job then
        count_waiting('scheduled', job.queue, -1)
        make_ready(member, job.queue, job.rank)
      end
    end
  end
end

-- Gives the job that a member of SCHEDULED will make ready, if it is a delivery or a limit's timer.
local function job_due_at(member)
  local limit = timer_subject(member, LIMIT_TIMER)
  return load_job(limit and call('ZRANGE', LINE .. limit, 0, 0)[1] or member)
end
