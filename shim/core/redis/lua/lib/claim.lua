-- Chooses ready jobs: the best rank among the served queues first. HEADS may promise more than a queue holds,
-- never less, and is put right here.
-- include: queues ready record

-- One claim's own state. `offers` has each queue's offers that may still give a job, `best_ranks` the best rank that
-- they had at first, `scores` where each job stood in its queue, and `admissions` what each job from an offer holds.
local claimer = {offers = {}, best_ranks = {}, scores = {}, admissions = {}}

local function offers_in(queue)
  if not claimer.offers[queue] then
    local page = any_rules and call('ZRANGE', OFFERS .. queue, '0', '-1', 'WITHSCORES') or {}
    local offers = page[1] and deferred().read_offers(queue, page) or page
    claimer.offers[queue], claimer.best_ranks[queue] = offers, offers[1] and offers[1].rank
  end
  return claimer.offers[queue]
end

-- A rank is kept within bounds, so that no foreign score can keep a claim's loop from ending.
local function rank_of(score)
  return math.max(math.min(math.floor(tonumber(score) / SPAN), LAST_RANK), 0)
end

local function is_paused(queue, any_paused)
  return any_paused and call('SISMEMBER', PAUSED, queue) == 1
end

-- Gives up to `most` queues of the best rank, longest unserved first, and that rank.
local function best_queues(serves, any_paused, most)
  local queues, rank, from, page = {}, nil, 0, most
  while not rank do
    local heads = call('ZRANGE', HEADS, from, from + page - 1, 'WITHSCORES')
    if #heads == 0 then break end
    for at = 1, #heads, 2 do
      local queue, its_rank = heads[at], rank_of(heads[at + 1])
      if #queues == most or (rank and its_rank > rank) then break end
      if has_queue(serves, queue) and not is_paused(queue, any_paused) then
        queues[#queues + 1], rank = queue, its_rank
      end
    end
    from, page = from + page, math.min(8 * page, BATCH)
  end
  return queues, rank
end

-- Gives the first listed queue of the best rank, and that rank.
local function first_best_queue(serves, any_paused)
  local best, rank
  for queue in each_queue(serves) do
    local head = call('ZSCORE', HEADS, queue)
    if head and (not rank or rank_of(head) < rank) and not is_paused(queue, any_paused) then
      best, rank = queue, rank_of(head)
    end
  end
  return {best}, rank
end

-- Appends up to `share` of the queue's jobs to `keys`, of this rank or a better one, from the queue and its offers.
local function pop_ready(keys, queue, rank, share)
  local front, offers = call('ZRANGE', READY .. queue, 0, share, 'WITHSCORES'), offers_in(queue)
  local wanted, popped, next_rank = #keys + share, 0, nil
  while true do
    local key, score, offer = front[2 * popped + 1], front[2 * popped + 2], offers[1]
    local is_offered = offer and (not key or offer.place < tonumber(score))
    next_rank = is_offered and offer.rank or key and rank_of(score)
    if not next_rank or next_rank > rank or #keys == wanted then break end
    if is_offered then
      key = deferred().take_offered(claimer, offer)
      if not key then table.remove(offers, 1) end
    else
      popped, claimer.scores[key] = popped + 1, score
    end
    keys[#keys + 1] = key or nil
  end
  if popped > 0 then call('ZREMRANGEBYRANK', READY .. queue, 0, popped - 1) end
  if next_rank then
    call('ZADD', HEADS, string.format('%d', next_rank * SPAN + now), queue)
  else
    call('ZREM', HEADS, queue)
  end
end

local function claim_from_many(serves, free, any_paused, in_order)
  local keys, choose = {}, in_order and first_best_queue or best_queues
  while #keys < free do
    local queues, rank = choose(serves, any_paused, math.min(free - #keys, 4))
    if not rank then break end
    for index, queue in ipairs(queues) do
      pop_ready(keys, queue, rank, math.ceil((free - #keys) / (#queues - index + 1)))
    end
  end
  return keys
end

local function claim_from_one(queue, free, any_paused)
  local keys = {}
  if is_paused(queue, any_paused) then return keys end
  if any_rules and offers_in(queue)[1] then
    pop_ready(keys, queue, LAST_RANK, free)
    return keys
  end
  local popped = call('ZPOPMIN', READY .. queue, string.format('%d', free))
  for at = 1, #popped, 2 do keys[#keys + 1] = popped[at] end
  if any_rules then
    for at = 1, #popped, 2 do claimer.scores[popped[at]] = popped[at + 1] end
  end
  if #keys < free then call('ZREM', HEADS, queue) end
  return keys
end

-- Ends a claim in a namespace that has rules. Gives the keys and records of the jobs that stay claimed.
local function admit(claimed, claimed_records)
  local keys, records = {}, {}
  for index, key in ipairs(claimed) do
    local record, score = claimed_records[index], claimer.scores[key]
    local is_plain = not (score and record and has_rule(name_of(record)))
    if is_plain or deferred().admit_from_queue(claimer, key, record, score % SPAN) then
      keys[#keys + 1], records[#records + 1] = key, record
    end
  end
  -- Other consumers may take from the offers that this one passed over.
  for queue, rank in next, claimer.best_ranks do promise_rank(queue, rank) end
  flush_ready()
  return keys, records
end
