-- Where a waiting delivery is: ready, scheduled or parked. A script that places jobs ends with `announce`.
-- include: record
local arriving, grown, alarmed = {}, {}, {}

local function tally(reason, queue, change)
  local field = reason .. '\t' .. queue
  if call('HINCRBY', WAITING, field, change) <= 0 then call('HDEL', WAITING, field) end
end

-- Wakes one consumer that blocks on this name.
local function ring(name)
  if call('ZADD', WAKE .. name, '0', '') == 1 then call('PEXPIRE', WAKE .. name, '60000') end
end

-- Buffered, so that a batch costs one ZADD for each queue.
local function make_ready(key, queue, rank)
  local entries = arriving[queue]
  if not entries then
    entries = {}
    arriving[queue] = entries
  end
  local size = #entries
  entries[size + 1], entries[size + 2] = rank * SPAN, key
end

local function flush()
  for queue, entries in pairs(arriving) do
    local size, best = #entries, entries[1]
    local before = call('HINCRBY', META, 'sequence', size / 2) - size / 2
    for at = 1, size, 2 do
      if entries[at] < best then best = entries[at] end
      entries[at] = string.format('%d', entries[at] + (before + (at + 1) / 2) % SPAN)
    end
    for at = 1, size, 2 * BATCH do
      call('ZADD', READY .. queue, unpack(entries, at, math.min(size, at + 2 * BATCH - 1)))
    end
    call('ZADD', HEADS, 'LT', string.format('%d', best + now), queue)
    arriving[queue], grown[queue] = nil, true
  end
end

local function announce()
  flush()
  for queue in pairs(grown) do alarmed[queue] = true end
  for queue in pairs(alarmed) do ring(queue) end
end

local function place(key, queue, rank, due)
  if due <= now then return make_ready(key, queue, rank) end
  call('ZADD', SCHEDULED, due, key)
  tally('scheduled', queue, 1)
  -- Sleepers look again within LONGEST_SLEEP anyway.
  if due - now < LONGEST_SLEEP then alarmed[queue] = true end
end
