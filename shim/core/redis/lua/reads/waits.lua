-- Reply: {cause, limit, period in ms, id} for each delivery. The cause is '' for one that no limit holds, or else
--        'delay', 'order', 'concurrency', 'rate', 'total_concurrency', 'total_rate', 'worker_rate' or 'limit'.
--        The id is that of the job which is first in an ordered key.
-- flags: no-writes
-- include: worker_rates

local function held_by(bound, name, position, scope)
  if room_under(bound, name) > position then return nil end
  if bound.concurrency > 0 and bound.concurrency - call('SCARD', PERMITS .. name) <= position then
    return {scope .. 'concurrency', bound.concurrency, 0, ''}
  end
  return {scope .. 'rate', bound.starts, bound.per, ''}
end

local function first_in_order(task, state)
  if state.holder ~= '' then return state.holder end
  local first = first_line(task, state)
  for where, line in next, state.lines do
    if line == first then return match(call('ZRANGE', line_name(task.name, state.key, where), 0, 0)[1] or '', '^[^\t]*') end
  end
end

local function cause_of(key, job)
  local position = call('ZRANK', line_of(job), key)
  -- Format 1 names a limit in PARKED, until a worker moves the job.
  if not position then return #(call('HGET', PARKED, key) or '') > 1 and {'limit', 0, 0, ''} end
  local task = load_task(job.name)
  local state = task.keys[job.line_key] or read_key(task, job.line_key)
  task.keys[job.line_key] = state
  if is_bare(task, state) then return nil end
  local first = task.rule.is_ordered and first_in_order(task, state)
  if first and first ~= job.id then return {'order', 0, 0, first} end
  if tonumber(job.due) > now then return {'delay', 0, 0, ''} end
  local cause = held_by(task.rule.each, state.name, position, '')
  if cause then return cause end
  -- Keys take turns, so about this many of the task's jobs start before it.
  local turns = TURNS .. task.total .. where_of(job)
  position = position * math.max(call('ZCARD', turns), 1) + (call('ZRANK', turns, job.line_key) or 0)
  task.room_among_workers = task.room_among_workers or room_among_workers(task)
  return held_by(task.rule.total, task.total, position, 'total_')
    or task.room_among_workers <= position and {'worker_rate', task.rule.own.starts, task.rule.own.per, ''}
end

local causes = {}
for index, key in ipairs(ARGV) do
  local job = load_job(key)
  causes[index] = job and cause_of(key, job) or {'', 0, 0, ''}
end
return causes
