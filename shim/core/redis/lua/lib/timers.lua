-- The timers of lines. Each names what to do, and its subject.
-- include: lines
local SWEEP = 500
local SWEEP_CHUNK = 50
local SWEEP_BYTES = 2 ^ 21

-- Moves to their lines the ready jobs whose tasks have a rule, one page from a score on. Gives where the next
-- page starts, if there is one. Unless `is_whole`, it gives up when it finds none of them.
local function sweep(queue, from, is_whole)
  local page = call('ZRANGEBYSCORE', READY .. queue, from, '+inf', 'WITHSCORES', 'LIMIT', 0, SWEEP)
  local moved, bytes, at = {}, 0, 1
  while page[at] and bytes < SWEEP_BYTES and (is_whole or moved[1] or at < 2 * SWEEP_CHUNK) do
    local record = call('HGET', JOBS, page[at]) or ''
    local job = has_rule(name_of(record)) and parse_record(record)
    if job and is_fresh_call(job) then
      line_up(page[at], job, page[at + 1] % SPAN)
      moved[#moved + 1] = page[at]
    end
    bytes, at = bytes + #record, at + 2
  end
  call_for_each('ZREM', READY .. queue, moved)
  forget_if_empty(queue)
  return (is_whole or moved[1]) and (page[at] or #page == 2 * SWEEP) and '(' .. page[at - 1]
end

-- Sweeps the next page of the queues that a newly ordered task waits for.
local function sweep_for_order()
  local queue = call('HRANDFIELD', UNSWEPT)
  if not queue then return end
  local next_page = sweep(queue, call('HGET', UNSWEPT, queue), true)
  if next_page then call('HSET', UNSWEPT, queue, next_page) else call('HDEL', UNSWEPT, queue) end
  if call('EXISTS', UNSWEPT) == 1 then call('ZADD', TIMERS, now_text, 'order') end
end

-- Reviews one page of a task's keys, after its rule has changed.
local function review(name, cursor)
  local task = load_task(name)
  local next_cursor, page = unpack(call('HSCAN', KEY_STATES .. name, cursor, 'COUNT', BATCH))
  for at = 1, #page, 2 do touch_key(task, page[at]) end
  touch_task(task)
  if tostring(next_cursor) ~= '0' then call('ZADD', TIMERS, now_text, 'review\t' .. name .. '\t' .. next_cursor) end
end

local function fire_timers()
  for _, timer in ipairs(call('ZRANGEBYSCORE', TIMERS, '-inf', now_text, 'LIMIT', 0, BATCH)) do
    local verb, subject, detail = match(timer, '^(%a*)\t?([^\t]*)\t?(.*)')
    call('ZREM', TIMERS, timer)
    if verb == 'key' then
      touch_key(load_task(subject), detail).room = nil
    elseif verb == 'task' then
      touch_task(load_task(subject))
    elseif verb == 'review' then
      -- One page is enough for a script.
      return review(subject, detail)
    elseif verb == 'sweep' then
      local next_page = sweep(subject, detail, false)
      return next_page and call('ZADD', TIMERS, now_text, 'sweep\t' .. subject .. '\t' .. next_page)
    elseif verb == 'order' then
      return sweep_for_order()
    end
  end
end
