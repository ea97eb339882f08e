-- Chooses ready jobs: the best rank among the served queues first. HEADS may promise more than a queue holds,
-- never less, and is put right here.
-- include: queues ready record
local MOST_LISTED = 32

-- One claim's own state. `offers` has each queue's offers that may still give a job, `best_ranks` the best rank that
-- they had at first, `queues` and `scores` where each job stood, and `admissions` what each job from an offer holds.
local claimer = {offers = {}, best_ranks = {}, queues = {}, scores = {}, admissions = {}}

local function offers_in(queue)
  if not claimer.offers[queue] then
    local page = any_rules and call('ZRANGE', OFFERS .. queue, '0', '-1', 'WITHSCORES') or {}
    local offers = page[1] and deferred().read_offers(queue, page) or page
    claimer.offers[queue], claimer.best_ranks[queue] = offers, offers[1] and offers[1].rank
  end
  return claimer.offers[queue]
end

local function is_paused(queue, any_paused)
  return any_paused and call('SISMEMBER', PAUSED, queue) == 1
end

-- A few queues are looked up by name. Any more, or a pattern, need heads of their own.
local function needs_selection(serves)
  return string.find(serves, '*', 1, true) or select(2, string.gsub(serves, '\t', '')) > MOST_LISTED + 1
end

-- Gives the listed queues that may have ready jobs and are not paused, in their order, and each one's head.
local function listed_heads(serves, any_paused)
  local listed, queues, heads = {}, {}, {}
  for queue in each_queue(serves) do listed[#listed + 1] = queue end
  for index, head in ipairs(listed[1] and call('ZMSCORE', HEADS, unpack(listed)) or {}) do
    local queue = listed[index]
    if head and not is_paused(queue, any_paused) then queues[#queues + 1], heads[queue] = queue, tonumber(head) end
  end
  return queues, heads
end

-- Gives up to `most` queues of the best rank, longest unserved first or else the first listed, and that rank.
local function best_listed(serves, any_paused, most, in_order)
  local queues, heads = listed_heads(serves, any_paused)
  local best, rank = {}, nil
  if not in_order then table.sort(queues, function(a, b) return heads[a] < heads[b] end) end
  for _, queue in ipairs(queues) do
    local its_rank = rank_of(heads[queue])
    if not rank or its_rank < rank then best, rank = {}, its_rank end
    if its_rank == rank and #best < most then best[#best + 1] = queue end
  end
  return best, rank
end

-- The same for a selection, whose heads are already in that order.
local function best_selected(_, any_paused, most)
  local queues, rank = {}, nil
  repeat
    local heads = call('ZRANGE', READY .. claimer.selection, '0', string.format('%d', most - 1), 'WITHSCORES')
    for at = 1, #heads, 2 do
      local queue, its_rank = heads[at], rank_of(heads[at + 1])
      if is_paused(queue, any_paused) then
        call('ZREM', READY .. claimer.selection, queue)
      elseif its_rank == (rank or its_rank) then
        queues[#queues + 1], rank = queue, its_rank
      end
    end
  until rank or not heads[1]
  return queues, rank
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
      popped, claimer.queues[key], claimer.scores[key] = popped + 1, queue, score
    end
    keys[#keys + 1] = key or nil
  end
  if popped > 0 then call('ZREMRANGEBYRANK', READY .. queue, 0, popped - 1) end
  if next_rank then
    call('ZADD', HEADS, string.format('%d', next_rank * SPAN + now), queue)
  else
    call('ZREM', HEADS, queue)
  end
  if claimer.selection then deferred().send_to_back(claimer.selection, queue, queue, next_rank) end
end

local function claim_from_many(serves, free, any_paused, in_order)
  local keys, choose = {}, claimer.selection and best_selected or best_listed
  while #keys < free do
    local queues, rank = choose(serves, any_paused, in_order and 1 or math.min(free - #keys, 4), in_order)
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
    for at = 1, #popped, 2 do claimer.queues[popped[at]], claimer.scores[popped[at]] = queue, popped[at + 1] end
  end
  if #keys < free then call('ZREM', HEADS, queue) end
  return keys
end

-- A job that comes straight from its queue is admitted by its record. If records are large, one claim reads only the
-- first, and the other such jobs go back to their places. Gives the keys that stay, and that record at its index.
local function keep_one_to_admit(claimed)
  local keys, records, has_one = {}, {}, false
  for _, key in ipairs(claimed) do
    local queue, score = claimer.queues[key], claimer.scores[key]
    if score and has_one then
      call('ZADD', READY .. queue, string.format('%d', score), key)
      promise_rank(queue, rank_of(score))
      has_new_jobs[queue], claimer.look_again = true, now
    else
      keys[#keys + 1] = key
      if score then has_one, records[#keys] = true, call('HGET', JOBS, key) end
    end
  end
  return keys, records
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
