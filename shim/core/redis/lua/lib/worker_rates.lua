-- include: lines

-- How many of a task's jobs the live workers' own rates let start now.
local function room_among_workers(task)
  if task.rule.own.starts == 0 then return UNBOUNDED end
  local room, has_worker = 0, false
  for _, worker in ipairs(call('ZRANGEBYSCORE', WORKERS, now_text, '+inf')) do
    local own = call('HGET', WORKER_RULES .. worker, task.name)
    if own then room, has_worker = room + room_under(parse_rule(own).own, task.name .. ' ' .. worker), true end
  end
  return has_worker and room or UNBOUNDED
end
