-- A consumer's one call: settle what finished, promote what is due, and claim a job for each free slot.
-- ARGV: consumer, turn, free slots, what woke it ('' if it was not asleep),
--       then for each outcome: key, verb, number of effects, effects.
-- Reply: false if the consumer was fenced, and 0 if Redis has lost earlier turns. Else now, ms until something
--        is due (-1 for nothing), the served queues if slots stay free, the claimed keys and their records.
-- flags: allow-oom
-- include: effects forget claim
-- defer: setbacks promote lanes
local consumer, turn, free, woken = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local held = HELD .. consumer

local ended, offsets, at = {}, {}, 5
while ARGV[at] do
  ended[#ended + 1], offsets[#offsets + 1] = ARGV[at], at
  at = at + 3 + 2 * ARGV[at + 2]
end

local state = call('HMGET', held, TURN, SERVES, unpack(ended))
if not state[1] then return false end
local serves, last_turn, last_claimed = state[2], match(state[1], '^(%d+)(.*)')

local function next_due()
  local first = call('ZRANGE', SCHEDULED, '0', '0', 'WITHSCORES')
  return tonumber(first[2]), first[1]
end

local function reply(keys, due)
  local records = keys[1] and call('HMGET', JOBS, unpack(keys)) or {}
  return {now, due and math.max(math.min(due - now, DAY), 0) or -1, #keys < tonumber(free) and serves or '', keys, records}
end

local step = turn - last_turn
if step > 1 then return 0 end
if step < 1 then
  local keys = {}
  for key in string.gmatch(last_claimed, '[^\n]+') do keys[#keys + 1] = key end
  -- The lost reply may have said to look again for a job that waits for room in its lane.
  return reply(keys, match(serves, '\tlanes [^\t]*$') and now or (next_due()))
end

-- Most of the time none of these exists, which one command can tell.
local unusual = call('EXISTS', STOPS, RECORDED, PAUSED) > 0

local released, finished, accepted = {}, {}, {}
for index, key in ipairs(ended) do
  local claimed, verb = state[index + 2], ARGV[offsets[index] + 1]
  if claimed and verb ~= 'finish' and match(verb, '^drop') then
    -- Redis took this claim back itself, unless a failover has since undone that.
    claimed, verb = verb == 'drop\t' .. match(claimed, '^%d+\t(%d+)') and claimed, 'lose\tlost'
  end
  if claimed and verb ~= 'note' then
    released[#released + 1] = key
    if string.find(claimed, ' ', 1, true) then deferred().free_slot(key, claimed) end
    if verb == 'finish' then finished[#finished + 1] = key else deferred().set_back(key, verb, claimed) end
  end
  if claimed or verb == 'note' then accepted[#accepted + 1] = offsets[index] end
end
if released[1] then
  call('HDEL', held, unpack(released))
  if unusual then
    call('HDEL', STOPS, unpack(released))
    for _, key in ipairs(finished) do call('HDEL', RECORDED, key) end
  end
end
-- Before the effects, so that a follow-up under the same id takes the plain key.
if finished[1] then forget(finished) end
for _, offset in ipairs(accepted) do apply(ARGV, offset + 3, offset + 2 + 2 * ARGV[offset + 2]) end

local due, first_due = next_due()
if due and due <= now then
  deferred().promote()
  due, first_due = next_due()
end
flush()
local keys, look_again = claim(consumer, serves, free, unusual)

local fields, stamp = {TURN, turn .. '\n' .. table.concat(keys, '\n')}, now_text .. '\t' .. turn
for index, key in ipairs(keys) do fields[2 * index + 1], fields[2 * index + 2] = key, stamp end
call('HSET', held, unpack(fields))

-- One marker wakes one consumer, which passes it on while there is more to take.
if woken ~= '' and #keys == tonumber(free) then
  grown[woken] = true
  -- It may also have been the only sleeper that knew of the next due job.
  if due and due - now < LONGEST_SLEEP then
    local limit = match(first_due, '^\tlimit\t(.*)')
    local job = deferred().load_job(limit and call('ZRANGE', prefix .. 'line:' .. limit, 0, 0)[1] or first_due)
    if job then alarmed[job.queue] = true end
    -- Nobody may serve that one, and a job of its own queues may be next.
    alarmed[match(woken, '^[^\t]+') or match(serves, '[^\t]+') or woken] = true
  end
end
for queue in next, grown do
  if call('EXISTS', READY .. queue) == 0 then grown[queue] = nil end
end
announce()
return reply(keys, look_again and math.min(due or look_again, look_again) or due)
