-- include: place

-- Takes a delivery out of its queue, the schedule or a limit's line. False if it is in none of them.
local function withdraw(key, job)
  if call('ZREM', READY .. job.queue, key) == 1 then return true end
  if call('ZREM', SCHEDULED, key) == 1 then
    tally('scheduled', job.queue, -1)
    return true
  end
  local limit = call('HGET', PARKED, key)
  if not limit or limit == '' then return false end
  call('HDEL', PARKED, key)
  call('ZREM', prefix .. 'line:' .. limit, key)
  tally('throttled', job.queue, -1)
  return true
end
