-- include: staging place dead_letters

-- Gives what follows the prefix in a member of SCHEDULED, or nil if it is no timer of that kind.
local function timer_subject(member, timer_prefix)
  return match(member, '^' .. timer_prefix .. '(.*)')
end

-- Format 1 kept throttled jobs under the limit of the moment. This moves a batch of them, in their order.
local function migrate_line(limit, timer)
  local moved = call('ZPOPMIN', LINE .. limit, BATCH)
  for at = 1, #moved, 2 do
    call('HDEL', PARKED, moved[at])
    local job = load_or_dead_letter(moved[at])
    if job then
      count_waiting('throttled', job.queue, -1)
      make_available(moved[at], job)
    end
  end
  if call('EXISTS', LINE .. limit) == 0 then call('ZREM', SCHEDULED, timer) end
end

-- Makes a batch of due jobs ready, and fires due timers.
local function promote()
  local has_unstaged = false
  for _, member in ipairs(call('ZRANGEBYSCORE', SCHEDULED, '-inf', now, 'LIMIT', 0, BATCH)) do
    local limit = timer_subject(member, LIMIT_TIMER)
    local stage, fault = timer_subject(member, STAGE_TIMER), timer_subject(member, FAULT_TIMER)
    if limit then
      migrate_line(limit, member)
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
        make_available(member, job)
      end
    end
  end
end
