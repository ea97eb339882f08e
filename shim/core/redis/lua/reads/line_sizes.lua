-- Reply: {task, queue, jobs in lines, how many of them could start now, ms that the oldest of those has waited}
--        for each task, queue and rank that has any.
-- flags: no-writes
-- include: worker_rates

-- Only a worker fires timers, so a key whose rate has room again may not be offered yet.
local unoffered = {}
for _, timer in ipairs(call('ZRANGEBYSCORE', TIMERS, '-inf', now_text, 'LIMIT', 0, BATCH)) do
  local name, key = match(timer, '^key\t([^\t]*)\t(.*)')
  if name then
    local task = load_task(name)
    local state = read_key(task, key)
    for where, line in next, state.lines do
      local more = math.max(math.min(room_for_key(task, state), line.size) - line.ready, 0)
      unoffered[task.total .. where] = (unoffered[task.total .. where] or 0) + more
    end
  end
end

local function oldest_wait(task, where)
  local key = call('ZRANGE', FRONTS .. task.total .. where, 0, 0)[1]
  local first = key and call('ZRANGE', line_name(task.name, key, where), 0, 0)[1]
  return math.max(now - (first and times_of(call('HGET', JOBS, first)) or now), 0)
end

local rows = {}
for _, name in ipairs(call('HKEYS', RULES)) do
  local sizes = call('HGETALL', LINE_SIZES .. name)
  local task = sizes[1] and load_task(name)
  local room = task and math.min(room_under(task.rule.total, task.total), room_among_workers(task))
  for at = 1, #sizes, 2 do
    local where, size, ready = sizes[at], match(sizes[at + 1], '^(%d+) (%d+)')
    if size then
      ready = math.min(ready + (unoffered[task.total .. where] or 0), room)
      room = room - ready
      rows[#rows + 1] = {name, match(where, '^[^\t]*'), tonumber(size), ready, ready > 0 and oldest_wait(task, where) or 0}
    end
  end
end
return rows
