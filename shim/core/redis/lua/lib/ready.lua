-- Makes deliveries ready, and wakes consumers for them. A script that does so ends with `wake_consumers`.
-- defer: selections
local pending, has_new_jobs, has_new_timer = {}, {}, {}
local flush_lines -- lines.lua defines this function, in the scripts that get as far as it.
local any_rules, is_ruled, selections = nil, {}, nil

-- Whether the task's jobs wait in lines.
local function has_rule(name)
  if any_rules == false then return false end
  if is_ruled[name] == nil then
    local found = call('HMGET', RULES, name, SELECTIONS)
    is_ruled[name], selections = found[1] ~= false, found[2]
  end
  return is_ruled[name]
end

local function selections_text()
  if selections == nil then selections = any_rules ~= false and call('HGET', RULES, SELECTIONS) end
  return selections
end

-- A rank is kept within bounds, so that no foreign score can keep a claim's loop from ending.
local function rank_of(score)
  return math.max(math.min(math.floor(tonumber(score) / SPAN), LAST_RANK), 0)
end

local function promise_rank(queue, rank)
  call('ZADD', HEADS, 'LT', string.format('%d', rank * SPAN + now), queue)
  if selections_text() then deferred().promise_to_selections(queue, rank) end
end

local function forget_if_empty(queue)
  if call('EXISTS', READY .. queue, OFFERS .. queue) == 0 then call('ZREM', HEADS, queue) end
end

-- Wakes one consumer that blocks on this marker.
local function wake(marker)
  if call('ZADD', WAKE .. marker, '0', '') == 1 then call('PEXPIRE', WAKE .. marker, MARKER_LIFE) end
end

local function wake_queue(queue)
  wake(queue)
  if selections_text() and string.sub(queue, 1, 1) ~= SELECTION_MARK then deferred().wake_selections(queue) end
end

-- The write waits for `flush_ready`, so that a batch costs one ZADD for each queue.
local function make_ready(key, queue, rank)
  local entries = pending[queue]
  if entries then
    local size = #entries
    entries[size + 1], entries[size + 2] = rank * SPAN, key
  else
    pending[queue] = {rank * SPAN, key}
  end
end

local function flush_ready()
  if flush_lines then flush_lines() end
  for queue, entries in next, pending do
    local size, best = #entries, entries[1]
    local sequence = call('HINCRBY', META, 'sequence', string.format('%d', size / 2)) - size / 2
    for at = 1, size, 2 do
      if entries[at] < best then best = entries[at] end
      sequence = sequence + 1
      entries[at] = string.format('%d', entries[at] + sequence % SPAN)
    end
    for at = 1, size, 2 * BATCH do
      call('ZADD', READY .. queue, unpack(entries, at, math.min(size, at + 2 * BATCH - 1)))
    end
    promise_rank(queue, best / SPAN)
    pending[queue], has_new_jobs[queue] = nil, true
  end
end

local function wake_consumers()
  flush_ready()
  for queue in next, has_new_jobs do wake_queue(queue) end
  for queue in next, has_new_timer do
    if not has_new_jobs[queue] then wake_queue(queue) end
  end
end
