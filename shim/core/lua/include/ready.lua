-- Making deliveries ready, and waking consumers for them. A script that does so ends with `announce`.
local arriving, grown, alarmed = {}, {}, {}

-- Wakes one consumer that blocks on this name.
local function ring(name)
  if call('ZADD', WAKE .. name, '0', '') == 1 then call('PEXPIRE', WAKE .. name, '60000') end
end

-- Buffered, so that a batch costs one ZADD for each queue.
local function make_ready(key, queue, rank)
  local entries = arriving[queue]
  if entries then
    local size = #entries
    entries[size + 1], entries[size + 2] = rank * SPAN, key
  else
    arriving[queue] = {rank * SPAN, key}
  end
end

local function flush()
  for queue, entries in next, arriving do
    local size, best = #entries, entries[1]
    local before = call('HINCRBY', META, 'sequence', string.format('%d', size / 2)) - size / 2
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
  for queue in next, grown do ring(queue) end
  for queue in next, alarmed do
    if not grown[queue] then ring(queue) end
  end
end
