-- What a job holds from its claim to its outcome, if its task has a rule.
-- include: lines held

local function hold_permits(task, state, key)
  take_permit(task.rule.each, state.name, key)
  take_permit(task.rule.total, task.total, key)
  if task.rule.is_ordered then state.holder, state.has_started = match(key, '^[^\t]*'), true end
end

local function release_permits(key, claim)
  local _, name, line_key = parse_admission(claim.admission)
  if not name then return end
  local task = load_task(name)
  local state = touch_key(task, line_key)
  call('SREM', PERMITS .. state.name, key)
  if task.rule.total.concurrency > 0 then call('SREM', PERMITS .. task.total, key) end
  state.room, state.has_moved, state.has_started = nil, true, false
end

-- For a job that is running although Redis has lost its claim. Gives its admission, if it needs one.
local function readmit(key, job)
  if not has_rule(job.name) then return nil end
  local task = load_task(job.name)
  local state = touch_key(task, job.line_key)
  hold_permits(task, state, key)
  state.room = nil
  return format_admission(1, true, state.name)
end
