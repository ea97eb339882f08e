-- A selection stands for the queues of the workers that serve one pattern, or one long list. `selection.py` has the
-- syntax. Its name can stand for a queue's in READY, which holds its own heads, and in WAKE.
-- include: ready queues
local EXCLUDED = ' not '
local LAST_POSITION = 4095
local POSITION_SPAN = 2 ^ 32

-- Gives the plain parts between an entry's wildcards.
local function split_entry(entry)
  local parts = {}
  for part in string.gmatch(string.gsub(entry, '\\%*', '\t') .. '*', '([^*]*)%*') do
    parts[#parts + 1] = string.gsub(part, '\t', '*')
  end
  return parts
end

local function fits(parts, queue)
  local first, last = parts[1], parts[#parts]
  if #parts == 1 or string.sub(queue, 1, #first) ~= first then return queue == first end
  local from = #first + 1
  for at = 2, #parts - 1 do
    local _, to = string.find(queue, parts[at], from, true)
    if not to then return false end
    from = to + 1
  end
  return #queue - #last + 1 >= from and string.sub(queue, #queue - #last + 1) == last
end

local parsed_selections, positions = nil, {}

-- Each line of the text is a selection's name, then a position and a pattern for each. Exclusions come first, at -1.
local function read_selections()
  if parsed_selections then return parsed_selections end
  parsed_selections = {}
  for name, rest in string.gmatch(selections_text() or '', '([^\t\n]+)([^\n]*)') do
    local patterns = {}
    for position, entry in string.gmatch(rest, '\t(%-?%d+) ([^\t]*)') do
      patterns[#patterns + 1] = {position = tonumber(position), parts = split_entry(entry)}
    end
    parsed_selections[name] = patterns
  end
  return parsed_selections
end

-- Gives nil if the selection does not have the queue. A queue that it lists by name is never excluded.
local function position_in(selection, queue)
  local listed = call('HGET', SELECTION .. selection, queue)
  if listed then return tonumber(listed) end
  for _, pattern in ipairs(read_selections()[selection] or {}) do
    if fits(pattern.parts, queue) then return pattern.position >= 0 and pattern.position or nil end
  end
end

-- Gives the queue's position in each selection that has it.
local function selections_of(queue)
  if not positions[queue] then
    positions[queue] = {}
    for name in next, read_selections() do positions[queue][name] = position_in(name, queue) end
  end
  return positions[queue]
end

-- The score that puts a queue last among those of its rank and position.
local function last_turn(selection, rank, position)
  local turn = call('HINCRBY', SELECTION .. selection, TURN, '1') % POSITION_SPAN
  return string.format('%d', rank * SPAN + (position or 0) * POSITION_SPAN + turn)
end

-- For a queue that has had its turn, and whose next job has this rank. Without a rank, it leaves the heads.
local function send_to_back(selection, member, queue, rank)
  if not rank then return call('ZREM', READY .. selection, member) end
  call('ZADD', READY .. selection, last_turn(selection, rank, position_in(selection, queue)), member)
end

local function promise_to_selections(queue, rank)
  for name, position in next, selections_of(queue) do
    call('ZADD', READY .. name, 'LT', last_turn(name, rank, position), queue)
  end
end

local function wake_selections(queue)
  for name in next, selections_of(queue) do wake(name) end
end

local function write_selection(name, line)
  local lines = {line}
  for other in string.gmatch(selections_text() or '', '[^\n]+') do
    if match(other, '^[^\t]*') ~= name then lines[#lines + 1] = other end
  end
  selections, parsed_selections, positions = lines[1] and table.concat(lines, '\n') or false, nil, {}
  if selections then call('HSET', RULES, SELECTIONS, selections) else call('HDEL', RULES, SELECTIONS) end
end

-- A selection goes with its last worker.
local function leave_selection(worker)
  local name = call('HGET', SELECTED, worker)
  if not name then return end
  call('HDEL', SELECTED, worker)
  for _, other in ipairs(call('HVALS', SELECTED)) do
    if other == name then return end
  end
  call('UNLINK', SELECTION .. name, READY .. name)
  write_selection(name, nil)
end

local function create_selection(name, serves, in_order)
  local excluded, patterns, position = '', '', 0
  for entry in each_queue(serves) do
    local parts, exclusion = split_entry(entry), match(entry, '^' .. EXCLUDED .. '(.*)')
    if exclusion then
      excluded = excluded .. '\t-1 ' .. exclusion
    elseif parts[2] then
      patterns = patterns .. '\t' .. position .. ' ' .. entry
    else
      call('HSETNX', SELECTION .. name, parts[1], position)
    end
    if in_order then position = math.min(position + 1, LAST_POSITION) end
  end
  call('HSET', SELECTION .. name, SERVES, serves)
  write_selection(name, name .. excluded .. patterns)
end

-- Most releases of the embedded engine lack `redis.sha1hex`. This gives 14 hexadecimal digits.
local function digest_of(text)
  local first, second = 1, 1
  for at = 1, #text do
    local byte = string.byte(text, at)
    first, second = (first * 1000003 + byte) % 268435399, (second * 8388617 + byte) % 268435367
  end
  return string.format('%07x%07x', first, second)
end

-- Gives the name of the selection for these queues. Workers share one only if they claim in the same way.
local function join_selection(worker, serves, in_order, lane_plan)
  local plan = lane_plan ~= '' and cjson.decode(lane_plan)
  local manner = tostring(in_order) .. (plan and plan.first_rank .. ' ' .. #plan.lanes or '')
  local name = SELECTION_MARK .. digest_of(manner .. serves)
  if call('HGET', SELECTED, worker) ~= name then
    leave_selection(worker)
    call('HSET', SELECTED, worker, name)
  end
  if not read_selections()[name] then create_selection(name, serves, in_order) end
  return name
end

-- Fills a new selection's heads. It is repeated now and then, so that no lost update can strand a queue.
local function refresh_selection(name)
  if now - (call('HGET', SELECTION .. name, REFRESHED) or 0) < LONGEST_SLEEP then return end
  call('HSET', SELECTION .. name, REFRESHED, now_text)
  local heads = call('ZRANGE', HEADS, '0', '-1', 'WITHSCORES')
  for at = 1, #heads, 2 do
    local position = position_in(name, heads[at])
    if position then call('ZADD', READY .. name, 'LT', last_turn(name, rank_of(heads[at + 1]), position), heads[at]) end
  end
end
