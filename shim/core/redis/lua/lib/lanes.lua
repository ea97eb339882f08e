-- Claims for an app whose lanes have weights or limits. Its plan is a `LanePlan` of lane_plan.py.
-- The worker's consumers share a hash. It has each lane's credit, and the deliveries that count against a limit.
-- include: deliveries claim offers selections
local RECHECK = 1000
local MOST_PASSED_OVER = 100

local function read_lanes(plan, shared)
  local lanes = {first_rank = plan.first_rank}
  for number, lane in ipairs(plan.lanes) do
    local room = lane.limit == 0 and math.huge or lane.limit
    lanes[number] = {number = number, weight = lane.weight, room = room, credit = 0, waiting = {}, skipped = 0}
  end
  local fields = call('HGETALL', shared)
  for at = 1, #fields, 2 do
    local field, value = fields[at], fields[at + 1]
    local credited = lanes[tonumber(match(field, '^\t(%d+)$') or 0)]
    local number, holder = match(value, '^(%d+)\t(.*)')
    local counted = lanes[tonumber(number or 0)]
    if credited then
      credited.credit = tonumber(value) or 0
    elseif counted and call('HEXISTS', HELD .. holder, field) == 1 then
      counted.room = counted.room - 1
    else
      call('HDEL', shared, field)
    end
  end
  return lanes
end

-- A rank beyond the app's lanes counts as the nearest one.
local function lane_of(lanes, first_rank, rank)
  return lanes[math.max(math.min(rank - first_rank + 1, #lanes), 1)]
end

local function last_first(a, b) return a.score > b.score end

-- Appends up to `most` of the queue's jobs in this lane, and its offers there.
-- Lane 0 has the jobs that go before every lane: recovered ones and finalizers.
local function gather(jobs, queue, lanes, number, most)
  local first_rank = lanes.first_rank
  local from = number == 0 and '-inf' or (number == 1 and RECOVERED + 1 or first_rank + number - 1) * SPAN
  local to = number == #lanes and '+inf' or (number == 0 and RECOVERED + 1 or first_rank + number) * SPAN - 1
  local page = call('ZRANGEBYSCORE', READY .. queue, from, to, 'WITHSCORES', 'LIMIT', 0, most)
  for at = 1, #page, 2 do jobs[#jobs + 1] = {key = page[at], score = tonumber(page[at + 1]), queue = queue} end
  for _, offer in ipairs(offers_in(queue)) do
    if lane_of(lanes, first_rank, offer.rank).number == number then
      jobs[#jobs + 1] = {offer = offer, score = offer.place, queue = queue}
    end
  end
  return jobs
end

-- A selection's heads name only a queue's best rank. Each is replaced here by a member for every lane in which the
-- queue has jobs, under a negative rank.
local function split_heads(selection, lanes)
  for _, queue in ipairs(call('ZRANGEBYSCORE', READY .. selection, '0', '+inf')) do
    local position = position_in(selection, queue)
    for number = 0, #lanes do
      if gather({}, queue, lanes, number, 1)[1] then
        call('ZADD', READY .. selection, 'NX', last_turn(selection, -1 - number, position), number .. '\t' .. queue)
      end
    end
    call('ZREM', READY .. selection, queue)
  end
end

-- Gives the jobs of the lane's next queue in the selection, past `skipped` others, or nil if there is no such queue.
local function gather_selected(selection, lanes, number, skipped, most)
  while true do
    local from, to = (-1 - number) * SPAN, (0 - number) * SPAN - 1
    local member = call('ZRANGEBYSCORE', READY .. selection, from, to, 'LIMIT', skipped, 1)[1]
    if not member then return nil end
    local queue = match(member, '[^\t]*$')
    local jobs = is_paused(queue, true) and {} or gather({}, queue, lanes, number, most)
    if jobs[1] then return jobs end
    call('ZREM', READY .. selection, member)
    forget_if_empty(queue)
  end
end

-- A selection's queues take turns, so a lane holds only the first job of the queue whose turn it is.
local function refill(selection, lanes, lane)
  while not lane.waiting[1] do
    local jobs = gather_selected(selection, lanes, lane.number, lane.skipped, 1)
    if not jobs then return end
    table.sort(jobs, last_first)
    for _, job in ipairs(jobs) do
      if not (job.offer and job.offer.is_spent) then lane.waiting[1] = job end
    end
    if not lane.waiting[1] then lane.skipped = lane.skipped + 1 end
  end
end

-- Fills each lane's `waiting`. Gives the jobs of lane 0, and the listed queues that were read.
local function fill_lanes(lanes, serves, free)
  local urgent, selection = {}, claimer.selection
  local queues = selection and {} or listed_heads(serves, true)
  for _, queue in ipairs(queues) do
    gather(urgent, queue, lanes, 0, BATCH)
    for number, lane in ipairs(lanes) do gather(lane.waiting, queue, lanes, number, free) end
  end
  if selection then
    split_heads(selection, lanes)
    for skipped = 0, BATCH do
      local jobs = #urgent < BATCH and gather_selected(selection, lanes, 0, skipped, BATCH)
      if not jobs then break end
      for _, job in ipairs(jobs) do urgent[#urgent + 1] = job end
    end
    for _, lane in ipairs(lanes) do refill(selection, lanes, lane) end
  end
  for _, lane in ipairs(lanes) do table.sort(lane.waiting, last_first) end
  table.sort(urgent, last_first)
  return urgent, queues
end

-- This is smooth weighted round robin. Without weights all credit stays 0, so the highest lane wins.
local function next_lane(lanes)
  local best, total = nil, 0
  for _, lane in ipairs(lanes) do
    if lane.waiting[1] and lane.room > 0 then
      lane.credit, total = lane.credit + lane.weight, total + lane.weight
      if not best or lane.credit > best.credit then best = lane end
    end
  end
  if best then best.credit = best.credit - total end
  return best
end

-- Gives the keys and, if a limit left both a job and a slot waiting, when to look again.
local function claim_by_lanes(consumer, serves, free, plan)
  local first_rank, shared, keys, held_back = plan.first_rank, LANES .. plan.worker, {}, {}
  local lanes, selection = read_lanes(plan, shared), claimer.selection
  local urgent, queues = fill_lanes(lanes, serves, free)

  local function claim(job, lane)
    local key = job.key or take_offered(claimer, job.offer)
    if job.offer then job.offer.is_spent = not key end
    if not key then return end
    keys[#keys + 1] = key
    if job.key then
      claimer.queues[key], claimer.scores[key] = job.queue, job.score
      call('ZREM', READY .. job.queue, key)
    elseif not selection then
      table.insert(lane.waiting, job)
    end
    if lane and lane.room < math.huge then
      lane.room = lane.room - 1
      call('HSET', shared, key, lane.number .. '\t' .. consumer)
    end
  end
  local passed_over = 0
  while #keys < free and urgent[1] do
    local job = table.remove(urgent)
    local record = job.score >= RECOVERED * SPAN and load_job(job.key)
    local lane = record and lane_of(lanes, first_rank, record.rank)
    if lane and lane.room <= 0 then
      held_back[job.queue], passed_over = true, passed_over + 1
      -- Any more would fill the page and hide other lanes' jobs, so they wait at the head of their own lane.
      if passed_over > MOST_PASSED_OVER then
        call('ZADD', READY .. job.queue, record.rank * SPAN, job.key)
        promise_rank(job.queue, record.rank)
      end
    else
      claim(job, lane)
    end
  end
  while #keys < free do
    local lane = next_lane(lanes)
    if not lane then break end
    local job, had = table.remove(lane.waiting), #keys
    claim(job, lane)
    if selection then
      if #keys > had then send_to_back(selection, lane.number .. '\t' .. job.queue, job.queue, -1 - lane.number) end
      refill(selection, lanes, lane)
    end
  end

  for number, lane in ipairs(lanes) do
    if keys[1] and lane.weight > 0 then call('HSET', shared, '\t' .. number, lane.credit) end
    for _, job in ipairs(lane.waiting) do held_back[job.queue] = true end
  end
  for _, queue in ipairs(queues) do forget_if_empty(queue) end
  if #keys == free or not next(held_back) then return keys end
  -- Another worker may have room. It is told now and then, or two without any would wake each other for ever.
  if call('SET', ONCE .. OWN_MARKER .. consumer, '', 'NX', 'PX', RECHECK) then
    for queue in next, held_back do has_new_jobs[queue] = true end
  end
  return keys, passed_over > MOST_PASSED_OVER and now or now + RECHECK
end
