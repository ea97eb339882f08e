-- A line holds the waiting jobs of one task and key, in one queue and rank. Jobs without a key share the key ''.
-- An offer is a task's lines in one queue and rank that may start a job. Claims see only offers.
-- Changes collect in memory, and `flush_lines` brings the offers up to date.
-- include: ready deliveries limits

local tasks, changed_tasks = {}, {}
local last_turn_given = clock[1] * 1000000 + clock[2]

local function count_waiting(reason, queue, change)
  local field = reason .. '\t' .. queue
  if call('HINCRBY', WAITING, field, change) <= 0 then call('HDEL', WAITING, field) end
end

local function load_task(name)
  if not tasks[name] then
    local text = call('HGET', RULES, name)
    -- `total` names the task's own permits. Its plain name is that of the key ''.
    tasks[name] = {name = name, total = name .. '\t', text = text, rule = parse_rule(text), keys = {}}
    tasks[name].changed, tasks[name].unparked = {}, {}
  end
  return tasks[name]
end

-- A key's state is the id that holds its order, then for each of its lines: where it waits (a queue and a rank),
-- its first job's sequence, its size, and how many of its jobs may start.
local function parse_key(task, key, text)
  local name = key == '' and task.name or task.total .. key
  -- Lua would otherwise grow the table for each later field.
  local state = {
    key = key, name = name, text = text, holder = match(text, '^[^\n]*'), lines = {},
    room = false, later = false, is_changed = false, has_moved = false, has_started = false,
  }
  for where, head, size, ready in string.gmatch(text, '\n([^\t]*\t%d+)\t(%d+)\t(%d+)\t(%d+)') do
    size = tonumber(size)
    state.lines[where] = {head = tonumber(head), size = size, counted = size, ready = tonumber(ready)}
  end
  return state
end

local function read_key(task, key)
  return parse_key(task, key, call('HGET', KEY_STATES .. task.name, key) or '')
end

local function read_keys(task, keys)
  for index, text in ipairs(keys[1] and call('HMGET', KEY_STATES .. task.name, unpack(keys)) or {}) do
    local key = keys[index]
    task.keys[key] = task.keys[key] or parse_key(task, key, text or '')
  end
end

-- Gives a key's state, which the next flush reviews.
local function touch_key(task, key)
  local state = task.keys[key] or read_key(task, key)
  if not state.is_changed then
    task.keys[key], state.is_changed = state, true
    task.changed[#task.changed + 1], changed_tasks[task.name] = state, task
  end
  return state
end

local function line_name(name, key, where)
  return LINE .. name .. '\t' .. key .. '\t' .. where
end

local function where_of(job)
  return job.queue .. '\t' .. job.rank
end

local function line_of(job)
  return line_name(job.name, job.line_key, where_of(job))
end

-- A job with a fate may only have a failure path to run. No limit delays that, or a rollback.
local function is_fresh_call(job)
  return job.fate == '' and job.kind ~= 'rollback'
end

-- A job of a keyed task that has no key yet is bare. No limit holds it, since a worker only works out its key.
local function is_bare(task, state)
  return state.key == '' and task.rule.is_keyed
end

-- Without a sequence the job goes to the back. The job that holds an ordered key always has the sequence 0.
local function line_up(key, job, sequence)
  local state, where = touch_key(load_task(job.name), job.line_key), where_of(job)
  sequence = state.holder == job.id and 0 or sequence or call('HINCRBY', META, 'sequence', '1') % SPAN
  local line = state.lines[where] or {size = 0, counted = 0, ready = 0}
  if line.size == 0 or (line.head and sequence < line.head) then line.head = sequence end
  state.lines[where], line.size = line, line.size + call('ZADD', line_of(job), string.format('%d', sequence), key)
  call('HSET', PARKED, key, IN_LINE)
  any_rules, is_ruled[job.name] = true, true
end

local function leave_line(key, job)
  local line = touch_key(load_task(job.name), job.line_key).lines[where_of(job)]
  if call('ZREM', line_of(job), key) == 1 and line then line.size, line.head = line.size - 1, nil end
end

-- An ordered key is held by an id, not a delivery, since a Celery task's retry is a new delivery.
local function is_held(task, state)
  for _, key in ipairs(deliveries_of(state.holder)) do
    local job = not is_withdrawn(key) and load_job(key)
    if job and job.name == task.name and job.line_key == state.key then
      -- Another job under the same id may be waiting its turn.
      if call('HEXISTS', PARKED, key) == 0 or tonumber(call('ZSCORE', line_of(job), key) or 1) == 0 then return true end
    end
  end
  return false
end

local function room_for_key(task, state)
  if is_bare(task, state) then return UNBOUNDED end
  if not state.room or (state.room == 0 and task.rule.each.starts > 0) then
    state.room, state.later = room_under(task.rule.each, state.name)
  end
  return state.room, state.later
end

local function append(list, first, second)
  local size = #list
  list[size + 1], list[size + 2] = first, second
end

local function call_for_each(command, key, values)
  for at = 1, #values, 2 * BATCH do call(command, key, unpack(values, at, math.min(#values, at + 2 * BATCH - 1))) end
end

local function offer_change(changes, where)
  local change = changes.offers[where] or {size = 0, ready = 0, turns = {}, fronts = {}, gone = {}}
  changes.offers[where] = change
  return change
end

-- Gives the key's line that has its oldest job, and how many jobs all its lines hold.
local function first_line(task, state)
  local first, size = nil, 0
  for where, line in next, state.lines do
    if line.size > 0 and not line.head then
      line.head = tonumber(call('ZRANGE', line_name(task.name, state.key, where), '0', '0', 'WITHSCORES')[2] or '')
      if not line.head then line.size = 0 end
    end
    if line.size > 0 and (not first or line.head < first.head) then first = line end
    size = size + line.size
  end
  return first, size
end

-- Works out which of a key's lines may start a job, and adds what that changes to `changes`.
local function review_key(task, state, changes)
  local is_ordered = task.rule.is_ordered and not is_bare(task, state)
  if state.holder ~= '' and not (is_ordered and (state.has_started or is_held(task, state))) then state.holder = '' end
  local first, size = first_line(task, state)
  local room, later = 0, nil
  if first and (state.holder == '' or first.head == 0) then room, later = room_for_key(task, state) end
  local has_new_time = later and call('ZADD', TIMERS, 'CH', later, 'key\t' .. task.total .. state.key) == 1

  local text, counted = state.holder, 0
  for where, line in next, state.lines do
    local change, ready = offer_change(changes, where), is_ordered and line ~= first and 0 or math.min(room, line.size)
    change.size, change.ready = change.size + line.size - line.counted, change.ready + ready - line.ready
    change.has_new_jobs, change.has_new_timer = change.has_new_jobs or ready > line.ready, change.has_new_timer or has_new_time
    if ready > 0 then
      append(change.fronts, string.format('%d', line.head), state.key)
      -- A key also goes to the back when a job of it ends, so a key that came meanwhile is next.
      if line.ready == 0 or state.has_moved then
        last_turn_given = last_turn_given + 1
        append(change.turns, string.format('%d', last_turn_given), state.key)
      end
    elseif line.ready > 0 then
      append(change.gone, state.key)
    end
    counted, line.counted, line.ready = counted + line.counted, line.size, ready
    if line.size > 0 then
      text = text .. '\n' .. where .. string.format('\t%d\t%d\t%d', line.head, line.size, ready)
    else
      state.lines[where] = nil
    end
  end

  if text ~= state.text then
    if text == '' then append(changes.emptied, state.key) else append(changes.states, state.key, text) end
  end
  if size ~= counted and state.key ~= '' then
    if size == 0 then append(changes.idle, state.name) else append(changes.busy, string.format('%d', size), state.name) end
  end
  state.text, state.is_changed, state.has_moved, state.has_started = text, false, false, false
end

-- Stores an offer's lines and counts, and shows it to claims if the task as a whole has room.
local function write_offer(task, where, change, has_room)
  local queue, rank = match(where, '^([^\t]*)\t(%d+)')
  local name, member = task.total .. where, task.total .. rank
  call_for_each('ZREM', TURNS .. name, change.gone)
  call_for_each('ZREM', FRONTS .. name, change.gone)
  call_for_each('ZADD', TURNS .. name, change.turns)
  call_for_each('ZADD', FRONTS .. name, change.fronts)
  if change.size ~= 0 then count_waiting('throttled', queue, change.size) end
  if change.size ~= 0 or change.ready ~= 0 then
    local size, ready = match(call('HGET', LINE_SIZES .. task.name, where) or '', '^(%d+) (%d+)')
    size, ready = (size or 0) + change.size, math.max((ready or 0) + change.ready, 0)
    if size > 0 then
      call('HSET', LINE_SIZES .. task.name, where, string.format('%d %d', size, ready))
    else
      call('HDEL', LINE_SIZES .. task.name, where)
    end
  end
  -- An offer stands among its queue's plain jobs where its oldest job would, so neither starves the other.
  local front = has_room and call('ZRANGE', FRONTS .. name, '0', '0', 'WITHSCORES')[2]
  if front then
    local is_new = call('ZADD', OFFERS .. queue, string.format('%d', rank * SPAN + front), member) == 1
    promise_rank(queue, rank)
    if is_new or change.has_new_jobs then has_new_jobs[queue] = true end
  elseif call('ZREM', OFFERS .. queue, member) == 1 then
    forget_if_empty(queue)
  end
  if change.has_new_timer then has_new_timer[queue] = true end
end

local function flush_task(task)
  local changes = {offers = {}, states = {}, emptied = {}, busy = {}, idle = {}}
  call_for_each('HDEL', PARKED, task.unparked)
  for _, state in ipairs(task.changed) do review_key(task, state, changes) end
  call_for_each('HDEL', KEY_STATES .. task.name, changes.emptied)
  call_for_each('HSET', KEY_STATES .. task.name, changes.states)
  call_for_each('ZREM', BUSIEST, changes.idle)
  call_for_each('ZADD', BUSIEST, changes.busy)

  local total, has_jobs = task.rule.total, changes.states[1] or call('EXISTS', KEY_STATES .. task.name) == 1
  local room, later = room_under(total, task.total)
  -- The timer also comes round by itself, so that no lost update can strand a line.
  local has_new_time = has_jobs
    and call('ZADD', TIMERS, 'LT', 'CH', math.min(later or math.huge, now + LONGEST_SLEEP), 'task\t' .. task.name) == 1
  if total.concurrency > 0 or total.starts > 0 or task.reviews_offers then
    for _, where in ipairs(call('HKEYS', LINE_SIZES .. task.name)) do
      if where ~= SERVED then offer_change(changes, where) end
    end
  end
  for where, change in next, changes.offers do
    change.has_new_timer = change.has_new_timer or task.wakes or (later and has_new_time)
    write_offer(task, where, change, room > 0)
  end

  if not has_jobs then
    call('ZREM', TIMERS, 'task\t' .. task.name)
    call('DEL', LINE_SIZES .. task.name)
  end
  -- A task without limits has the rule '' for as long as jobs wait in its lines, so that later ones join them.
  if has_jobs and not task.text then
    task.text = ''
    call('HSET', RULES, task.name, '')
  elseif not has_jobs and task.text == '' then
    task.text, is_ruled[task.name] = false, false
    call('HDEL', RULES, task.name)
  end
  task.changed, task.unparked, task.reviews_offers, task.wakes, task.room = {}, {}, false, false, nil
end

function flush_lines()
  for name, task in next, changed_tasks do
    changed_tasks[name] = nil
    flush_task(task)
  end
end

-- The next flush reviews all the task's offers, and its key ''.
local function touch_task(task)
  touch_key(task, '')
  task.reviews_offers = true
end

local function wake_for_task(task)
  touch_task(task)
  task.wakes = true
end
