-- include: place

-- Takes a delivery out of its queue, the schedule or its line. Gives false if it is in none of them.
local function withdraw(key, job)
  -- The job may hold an ordered key, which must then move on.
  if needs_line(job) then touch_key(load_task(job.name), job.line_key) end
  if call('ZREM', READY .. job.queue, key) == 1 then return true end
  if call('ZREM', SCHEDULED, key) == 1 then
    forget_place(key, job.queue)
    return true
  end
  local parked = call('HGET', PARKED, key)
  if not parked or parked == '' then return false end
  call('HDEL', PARKED, key)
  if parked == IN_LINE then
    leave_line(key, job)
  else
    call('ZREM', LINE .. parked, key)
    count_waiting('throttled', job.queue, -1)
  end
  return true
end
