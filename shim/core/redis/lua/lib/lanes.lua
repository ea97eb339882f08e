-- Claims for an app whose lanes have weights or limits. Its plan is a `LanePlan` of lane_plan.py.
-- The worker's consumers share a hash. It has each lane's credit, and the deliveries that count against a limit.
-- include: deliveries claim offers
local RECHECK = 1000
local MOST_PASSED_OVER = 100

local function read_lanes(plan, shared)
  local lanes = {}
  for number, lane in ipairs(plan.lanes) do
    local room = lane.limit == 0 and math.huge or lane.limit
    lanes[number] = {number = number, weight = lane.weight, room = room, credit = 0, waiting = {}}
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

-- Fills each lane's `waiting`, and gives the jobs that go before every lane: recovered ones and finalizers.
local function gather(queues, lanes, first_rank, free)
  local urgent = {}
  local function add(jobs, queue, from, to, most)
    local page = call('ZRANGEBYSCORE', READY .. queue, from, to, 'WITHSCORES', 'LIMIT', 0, most)
    for at = 1, #page, 2 do jobs[#jobs + 1] = {key = page[at], score = tonumber(page[at + 1]), queue = queue} end
  end
  for _, queue in ipairs(queues) do
    local from = (RECOVERED + 1) * SPAN
    add(urgent, queue, '-inf', from - 1, BATCH)
    for number, lane in ipairs(lanes) do
      local to = (first_rank + number) * SPAN
      add(lane.waiting, queue, from, number == #lanes and '+inf' or to - 1, free)
      from = to
    end
    for _, offer in ipairs(offers_in(queue)) do
      table.insert(lane_of(lanes, first_rank, offer.rank).waiting, {offer = offer, score = offer.place, queue = queue})
    end
  end
  local function last_first(a, b) return a.score > b.score end
  for _, lane in ipairs(lanes) do table.sort(lane.waiting, last_first) end
  table.sort(urgent, last_first)
  return urgent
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
  local first_rank, shared, queues, keys, held_back = plan.first_rank, LANES .. plan.worker, {}, {}, {}
  for _, queue in ipairs(call('ZRANGE', HEADS, 0, -1)) do
    if has_queue(serves, queue) and call('SISMEMBER', PAUSED, queue) == 0 then
      queues[#queues + 1] = queue
    end
  end
  local lanes = read_lanes(plan, shared)
  local urgent = gather(queues, lanes, first_rank, free)

  local function claim(job, lane)
    local key = job.key or take_offered(claimer, job.offer)
    if not key then return end
    keys[#keys + 1] = key
    if job.key then
      claimer.scores[key] = job.score
      call('ZREM', READY .. job.queue, key)
    else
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
      if passed_over > MOST_PASSED_OVER then call('ZADD', READY .. job.queue, record.rank * SPAN, job.key) end
    else
      claim(job, lane)
    end
  end
  while #keys < free do
    local lane = next_lane(lanes)
    if not lane then break end
    claim(table.remove(lane.waiting), lane)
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
