-- Each worker publishes a rule for each of its tasks, which is '' for one without limits.
-- The rule in force is that of the newest worker that has the task. Only a worker's own rate is always its own.
-- include: lines

local function newest_workers()
  local workers = {}
  for _, worker in ipairs(call('ZRANGE', WORKERS, 0, -1)) do
    local joined = tonumber(call('HGET', WORKER_RULES .. worker, JOINED) or '')
    if joined then workers[#workers + 1] = {id = worker, joined = joined} end
  end
  table.sort(workers, function(a, b) return a.joined > b.joined end)
  return workers
end

-- `text` is nil if no worker has the task. Its waiting jobs then keep their rule, as between two deploys.
local function set_rule(name, text)
  local task = load_task(name)
  if text == task.text then return end
  local has_jobs = call('EXISTS', KEY_STATES .. name) == 1
  if has_jobs and not text then return end
  if parse_rule(text).is_ordered and not task.rule.is_ordered then
    -- Its older jobs may be anywhere among the plain ones.
    for _, queue in ipairs(call('ZRANGE', HEADS, 0, -1)) do call('HSET', UNSWEPT, queue, 0) end
    call('ZADD', TIMERS, now_text, 'order')
  end
  task.text, task.rule = (has_jobs or text ~= '') and text or false, parse_rule(text)
  if task.text then call('HSET', RULES, name, text) else call('HDEL', RULES, name) end
  is_ruled[name] = task.text and true
  if task.rule.total.concurrency == 0 then call('DEL', PERMITS .. task.total) end
  if has_jobs then
    call('ZADD', TIMERS, now_text, 'review\t' .. name .. '\t0')
    wake_for_task(task)
  end
end

-- Chooses again the rules in force, and those of the tasks in `names`.
local function elect_rules(names)
  for _, name in ipairs(call('HKEYS', RULES)) do
    if name ~= SELECTIONS then names[#names + 1] = name end
  end
  if not names[1] then return end
  local chosen = {}
  for _, worker in ipairs(newest_workers()) do
    for first = 1, #names, BATCH do
      local texts = call('HMGET', WORKER_RULES .. worker.id, unpack(names, first, math.min(first + BATCH - 1, #names)))
      for index, text in ipairs(texts) do
        local name = names[first + index - 1]
        if text and not chosen[name] then
          chosen[name] = text
        elseif text and text ~= '' and chosen[name] == '' then
          -- An older worker's own rate still needs the task's jobs in lines.
          chosen[name] = NO_LIMITS
        end
      end
    end
  end
  for _, name in ipairs(names) do set_rule(name, chosen[name]) end
  if call('EXISTS', RULES) == 0 then call('DEL', TIMERS, UNSWEPT) end
end
