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

-- A job that falls due does not wait behind those that were sent after it. Jobs that pass all of those stay in the
-- order in which they fell due, so each lane has a mark: the sequence of the last one.
local function take_place(key, job)
  local places, ready, lane, base = PLACES .. job.queue, READY .. job.queue, '\t' .. job.rank, job.rank * SPAN
  local stored = call('HMGET', places, key, lane)
  local sequence, mark = tonumber(stored[1] or ''), tonumber(stored[2] or '') or 0
  if not sequence or needs_line(job) then return make_available(key, job) end
  local from, to = string.format('(%d', base + mark), string.format('%d', base + SPAN - 1)
  local first = tonumber(call('ZRANGEBYSCORE', ready, from, to, 'WITHSCORES', 'LIMIT', 0, 1)[2] or '')
  if not first or base + sequence < first then
    sequence = first and math.min(math.max(sequence, mark + 1), next_sequence()) or next_sequence()
    call('HSET', places, lane, string.format('%d', sequence))
  end
  call('ZADD', ready, string.format('%d', base + sequence), key)
  promise_rank(job.queue, job.rank)
  has_new_jobs[job.queue] = true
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
        take_place(member, job)
        forget_place(member, job.queue)
      end
    end
  end
end
