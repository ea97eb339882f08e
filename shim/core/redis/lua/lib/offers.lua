-- Takes jobs from offers for one consumer. An offer's keys take turns.
-- include: permits place
local RECHECK_MARKER = 1000

-- The consumer may not take from this offer yet, but one of another worker may.
local function pass_over(claimer, offer, until_time, reason)
  claimer.look_again = math.min(claimer.look_again or until_time, until_time)
  if claimer.woken_by ~= (claimer.selection or offer.queue) then return end
  -- The marker goes round the sleepers once for each reason, or two that may not would wake each other for ever.
  local mark = ONCE .. OWN_MARKER .. claimer.consumer .. '\t' .. offer.name
  if call('GET', mark) ~= reason then
    call('SET', mark, reason, 'PX', RECHECK_MARKER)
    has_new_jobs[offer.queue] = true
  end
end

-- A worker's own rate is the one bound that offers know nothing of.
local function has_own_room(claimer, offer, task)
  if task.own_room and task.own_room > 0 then return true end
  local later
  task.own_room, later = room_under(task.own, task.own_name)
  if later then pass_over(claimer, offer, later, '') end
  return not later
end

-- An ordered task starts nothing while a job of it is not yet in its key's line, since that may be the older.
local function has_unfiled_jobs(task)
  if not task.rule.is_keyed then return call('EXISTS', UNSWEPT) == 1 end
  return call('EXISTS', UNSWEPT, PERMITS .. task.name) > 0 or call('HEXISTS', KEY_STATES .. task.name, '') == 1
end

-- Reads what this worker has published for the task. Gives false if it may start none of the offer's jobs now.
local function open_offer(claimer, offer)
  local own, lack = unpack(call('HMGET', WORKER_RULES .. claimer.worker, offer.name, LACKS .. offer.name))
  local lacks_since, lacks_until = match(lack or '', '^(%d+) (%d+)')
  if lacks_until and tonumber(lacks_until) > now then
    pass_over(claimer, offer, tonumber(lacks_until), string.format('%d', offer.place))
    return false
  end
  local task = load_task(offer.name)
  task.own, task.own_name = parse_rule(own).own, offer.name .. ' ' .. claimer.worker
  if not has_own_room(claimer, offer, task) then return false end
  local turns = TURNS .. task.total .. offer.where
  offer.task, offer.next = task, 1
  offer.keys = call('ZRANGE', turns, '0', string.format('%d', claimer.free - 1))
  read_keys(task, offer.keys)
  offer.has_bare = task.rule.is_keyed and call('ZSCORE', turns, '')
  offer.awaits_older = task.rule.is_ordered and has_unfiled_jobs(task)
  if own then
    call('HSET', LINE_SIZES .. task.name, SERVED, now_text)
  elseif lacks_since then
    -- The patience for an unknown name starts again whenever a worker that has the task runs it.
    offer.unknown_since = math.max(lacks_since, call('HGET', LINE_SIZES .. task.name, SERVED) or 0)
  end
  return true
end

-- Gives the first job of a key's line in this offer, and its sequence.
local function pop_line(offer, state)
  local line = state.lines[offer.where]
  if not line or line.size == 0 then return nil end
  local key, sequence = unpack(call('ZPOPMIN', line_name(offer.name, state.key, offer.where)))
  line.size, line.head, state.has_moved = key and line.size - 1 or 0, nil, true
  if key then append(offer.task.unparked, key) end
  return key, tonumber(sequence or 0)
end

local function take_bare(claimer, offer)
  local key, sequence = pop_line(offer, touch_key(offer.task, ''))
  if not key then return nil end
  call('SADD', PERMITS .. offer.name, key)
  claimer.admissions[key] = format_admission(sequence, false, offer.name)
  return key
end

local function start_job(claimer, offer, state)
  local task, key, sequence = offer.task, pop_line(offer, state)
  if not key then return nil end
  local record = call('HGET', JOBS, key)
  local due, expires = times_of(record)
  if due and due > now then
    -- An ordered job keeps its turn while its delay runs.
    if task.rule.is_ordered then state.holder, state.room = match(key, '^[^\t]*'), 0 end
    place(key, parse_record(record))
    claimer.look_again = now
    return nil
  end
  hold_permits(task, state, key)
  state.room, task.room = state.room - 1, task.room - 1
  -- A job that will not run spends none of a rate.
  if not offer.unknown_since and not (expires and expires <= now) then
    count_start(task.rule.each, state.name)
    count_start(task.rule.total, task.total)
    count_start(task.own, task.own_name)
    task.own_room = task.own_room - 1
  elseif task.rule.each.starts > 0 or task.rule.total.starts > 0 then
    claimer.look_again = now
  end
  claimer.admissions[key] = format_admission(sequence, true, state.name)
  return key
end

-- Lines that were offered before their task became ordered are reviewed only a page at a time.
local function is_next(task, state, offer)
  return not task.rule.is_ordered or first_line(task, state) == state.lines[offer.where]
end

local function take_in_turn(claimer, offer)
  local task, keys = offer.task, offer.keys
  task.room = task.room or room_under(task.rule.total, task.total)
  while keys[offer.next] and task.room > 0 and has_own_room(claimer, offer, task) do
    local state = touch_key(task, keys[offer.next])
    local may_start = not is_bare(task, state) and room_for_key(task, state) > 0 and is_next(task, state, offer)
    local key = may_start and start_job(claimer, offer, state)
    offer.next = offer.next + 1
    if key then
      if state.room > 0 and state.lines[offer.where].size > 0 then keys[#keys + 1] = state.key end
      return key
    end
    -- The offer promised too much, as after a change of its rule. The flush puts it right.
    if not may_start and not is_bare(task, state) then claimer.look_again = now end
  end
  if task.room == 0 then touch_task(task) end
end

-- Gives the key of the offer's next job, or nil once it has no more for this consumer.
local function take_offered(claimer, offer)
  if not offer.task and not open_offer(claimer, offer) then return nil end
  local key = offer.has_bare and take_bare(claimer, offer)
  if not key and not offer.awaits_older then key = take_in_turn(claimer, offer) end
  local job = key and offer.unknown_since and load_job(key)
  if job then
    job.deferred = math.min(math.max(offer.unknown_since, job.due), now)
    save_job(key, job)
  end
  return key
end

-- Gives a queue's offers, first in the queue first, from the members and scores of OFFERS.
local function read_offers(queue, page)
  local offers = {}
  for at = 1, #page, 2 do
    local name, rank = match(page[at], '^([^\t]*)\t(%d+)$')
    if name then
      local where, place = queue .. '\t' .. rank, tonumber(page[at + 1])
      offers[#offers + 1] = {name = name, queue = queue, rank = tonumber(rank), where = where, place = place}
    end
  end
  return offers
end

-- Sorts out a job that was claimed from its queue although its task has a rule. Gives whether it stays claimed.
local function admit_from_queue(claimer, key, record, sequence)
  local job = parse_record(record)
  if not job or job.kind == 'rollback' then return true end
  if job.fate ~= '' then
    -- Its runner decides whether it only finalizes, or must line up to run again.
    claimer.admissions[key] = format_admission(1, false, job.line_key == '' and job.name or job.name .. '\t' .. job.line_key)
    return true
  end
  -- It was sent before any worker had published the rule, and so may the jobs behind it.
  line_up(key, job, sequence)
  call('ZADD', TIMERS, now_text, 'sweep\t' .. job.queue .. '\t0')
  claimer.look_again = now
  return false
end
