-- A consumer's one call: settle what finished, promote what is due, and claim a job for each free slot.
-- Reply: 'fenced', or 'behind' if Redis has lost earlier turns, or else an `Exchanged` of claims.py.
-- flags: allow-oom
-- include: exchange_shortcut arguments effects delete held claim
-- defer: reschedule promote timers offers lanes
local worker, consumer, turn, free = take(), take(), take(), tonumber(take())
local has_slept, woken_by = take() == '1', take() -- `woken_by` is the queue whose marker it took, or ''.
local in_order, lane_plan = take() == '1', take() -- `lane_plan` is JSON, or '' if the highest lane goes first.
local journal = take() -- The history of these outcomes, unless a note among them replaces the whole journal.
local outcomes, ended_keys = {}, {}
for index = 1, tonumber(take()) do
  outcomes[index] = {key = take(), verb = take(), detail = take(), effects = take_list()}
  ended_keys[index] = outcomes[index].key
end

local held = HELD .. consumer
ended_keys[#ended_keys + 1], ended_keys[#ended_keys + 2] = SERVES, TURN
local claims = call('HMGET', held, unpack(ended_keys))
local last_exchange, serves = table.remove(claims), table.remove(claims)
if not last_exchange then return 'fenced' end

local function next_due()
  local member, due = unpack(call('ZRANGE', SCHEDULED, '0', '0', 'WITHSCORES'))
  return tonumber(due), member
end

local function records_of(keys)
  return keys[1] and call('HMGET', JOBS, unpack(keys)) or {}
end

-- Lua copies each record, and Redis answers nobody meanwhile. So past this size a reply has none, and the consumer
-- reads them one by one.
local MOST_RECORD_BYTES = 4 * 1024 * 1024

local function reply(keys, records, admissions, due)
  local unadmitted = {}
  for key, admission in next, admissions do
    if must_wait(admission) then unadmitted[#unadmitted + 1] = key end
  end
  local due_in = due ~= nil and math.max(math.min(due - now, DAY), 0)
  -- Only a consumer with a slot left free goes on to sleep, and needs to know on which queues.
  return {now, due_in, #keys < free and serves, keys, records, unadmitted}
end

local last_turn, last_claimed = match(last_exchange, '^(%d+)(.*)')
if turn - last_turn > 1 then return 'behind' end
if turn - last_turn < 1 then
  local keys, admissions, size = {}, {}, 0
  for key in string.gmatch(last_claimed, '[^\n]+') do
    keys[#keys + 1], admissions[key] = key, parse_claim(call('HGET', held, key)).admission
    size = size + call('HSTRLEN', JOBS, key)
  end
  -- The lost reply may have said to look again for a job that waits for room.
  return reply(keys, size > MOST_RECORD_BYTES and {} or records_of(keys), admissions, now)
end

-- Most of the time none of these keys exists, which one command can tell.
local is_unusual = call('EXISTS', STOPS, RECORDED, PAUSED, RULES)
any_rules = is_unusual > 0 and call('EXISTS', RULES) == 1
is_unusual = is_unusual > (any_rules and 1 or 0)

-- Settle.
local released, finished = {}, {}
for index, outcome in ipairs(outcomes) do
  local key, verb, claim = outcome.key, outcome.verb, claims[index]
  -- Redis took a dropped claim back itself. If that very claim is still here, a failover has since undone that.
  outcome.is_accepted = verb == 'note' or (claim and (verb ~= 'drop' or outcome.detail == parse_claim(claim).turn))
  if verb == 'note' then
    call('DEL', JOURNAL .. consumer)
  elseif outcome.is_accepted then
    released[#released + 1] = key
    if has_admission(claim) then deferred().release_permits(key, parse_claim(claim)) end
    if verb == 'finish' then
      finished[#finished + 1] = key
    elseif verb == 'dead_letter' then
      deferred().dead_letter(key, outcome.detail)
    elseif verb == 'recover' or verb == 'drop' then
      deferred().recover_job(key, verb == 'drop' and 'lost' or outcome.detail, parse_claim(claim, consumer))
    else
      deferred().reschedule(key, verb, outcome.detail, parse_claim(claim, consumer), worker)
    end
  end
end
if journal ~= '' then call('APPEND', JOURNAL .. consumer, journal) end
if released[1] then
  call('HDEL', held, unpack(released))
  if is_unusual then
    call('HDEL', STOPS, unpack(released))
    for _, key in ipairs(finished) do call('HDEL', RECORDED, key) end
  end
end
-- The records go before the effects apply, so that a follow-up under the same id takes the plain key.
if finished[1] then delete_records(finished) end
for _, outcome in ipairs(outcomes) do
  if outcome.is_accepted then apply(outcome.effects) end
end

-- Promote.
local due, first_due = next_due()
if due and due <= now then
  deferred().promote()
  due, first_due = next_due()
end
local function next_timer()
  return any_rules and tonumber(call('ZRANGE', TIMERS, '0', '0', 'WITHSCORES')[2] or '')
end
local timer = next_timer()
if timer and timer <= now then deferred().fire_timers() end
flush_ready()

-- Claim.
claimer.worker, claimer.consumer, claimer.free, claimer.woken_by = worker, consumer, free, woken_by
local keys, look_again
local only_queue = match(serves, '^\t([^\t*]+)\t$')
if not only_queue and needs_selection(serves) then
  only_queue = deferred().join_selection(worker, serves, in_order, lane_plan)
  serves = '\t' .. only_queue .. '\t'
  call('HSET', held, SERVES, serves)
end
if only_queue and string.sub(only_queue, 1, 1) == SELECTION_MARK then
  claimer.selection, only_queue = only_queue, nil
  deferred().refresh_selection(claimer.selection)
end
if free == 0 then
  keys = {}
elseif lane_plan ~= '' then
  keys, look_again = deferred().claim_by_lanes(consumer, serves, free, cjson.decode(lane_plan))
elseif only_queue then
  keys = claim_from_one(only_queue, free, is_unusual)
else
  keys = claim_from_many(serves, free, is_unusual, in_order)
end
-- Only a repeat measures every job. Here the first stands for the batch.
local is_large = keys[2] and #keys * call('HSTRLEN', JOBS, keys[1]) > MOST_RECORD_BYTES
local records, admissions = is_large and {} or records_of(keys), claimer.admissions
if any_rules and is_large then
  keys = admit(keep_one_to_admit(keys))
elseif any_rules then
  keys, records = admit(keys, records)
end
-- The timers stand as they were, unless lines have changed.
if flush_lines then timer = next_timer() end
for _, moment in next, {timer or nil, look_again, claimer.look_again} do due = math.min(due or moment, moment) end
local fields, claim = {TURN, turn .. '\n' .. table.concat(keys, '\n')}, format_claim(now_text, turn)
for _, key in ipairs(keys) do
  local size = #fields
  fields[size + 1], fields[size + 2] = key, admissions[key] and format_claim(now_text, turn, admissions[key]) or claim
end
call('HSET', held, unpack(fields))

-- One marker wakes one consumer, which passes it on while there is more to take.
if has_slept and #keys == free then
  if woken_by ~= '' then has_new_jobs[woken_by] = true end
  -- This consumer may also have been the only sleeper that knew of the next due job.
  if due and due - now < LONGEST_SLEEP then
    local job, own_queue = first_due and deferred().load_job(first_due), woken_by ~= '' and woken_by or each_queue(serves)()
    if job then has_new_timer[job.queue] = true end
    -- Nobody may serve that job, and one of this consumer's own queues may have the next.
    if own_queue then has_new_timer[own_queue] = true end
  end
end
for queue in next, has_new_jobs do
  if call('EXISTS', READY .. queue, OFFERS .. queue) == 0 then has_new_jobs[queue] = nil end
end
wake_consumers()
return reply(keys, records, admissions, due)
