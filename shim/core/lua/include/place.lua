-- Where a waiting delivery is: ready, scheduled or parked.
-- include: ready record

local function tally(reason, queue, change)
  local field = reason .. '\t' .. queue
  if call('HINCRBY', WAITING, field, change) <= 0 then call('HDEL', WAITING, field) end
end

local function place(key, queue, rank, due)
  if due <= now then return make_ready(key, queue, rank) end
  call('ZADD', SCHEDULED, due, key)
  tally('scheduled', queue, 1)
  -- Sleepers look again within LONGEST_SLEEP anyway.
  if due - now < LONGEST_SLEEP then alarmed[queue] = true end
end
