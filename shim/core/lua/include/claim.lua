-- Chooses ready jobs: the best rank among the served queues first, and queues of equal rank in turn.
-- HEADS may promise more than a queue holds, never less, and is put right here.
-- `serves` is the queue names, each between tabs. After the last tab, `in order` makes the first listed win a
-- tie, and `lanes` leaves the choice to lanes.lua.

local function claim_from_many(serves, free, any_paused)
  -- The helpers are in here, so that a consumer of one queue does not pay to define them.
  -- A rank is kept within bounds, so that no foreign score can keep the loop below from ending.
  local function rank_of(score)
    return math.max(math.min(math.floor(tonumber(score) / SPAN), LAST_RANK), 0)
  end

  local function is_paused(queue)
    return any_paused and call('SISMEMBER', PAUSED, queue) == 1
  end

  local function best_queues(most)
    local queues, rank, from, page = {}, nil, 0, most
    while not rank do
      local heads = call('ZRANGE', HEADS, from, from + page - 1, 'WITHSCORES')
      if #heads == 0 then break end
      for at = 1, #heads, 2 do
        local queue, its_rank = heads[at], rank_of(heads[at + 1])
        if #queues == most or (rank and its_rank > rank) then break end
        if string.find(serves, '\t' .. queue .. '\t', 1, true) and not is_paused(queue) then
          queues[#queues + 1], rank = queue, its_rank
        end
      end
      from, page = from + page, math.min(8 * page, BATCH)
    end
    return queues, rank
  end

  local function first_best_queue()
    local best, rank
    for queue in string.gmatch(serves, '([^\t]+)\t') do
      local head = call('ZSCORE', HEADS, queue)
      if head and (not rank or rank_of(head) < rank) and not is_paused(queue) then
        best, rank = queue, rank_of(head)
      end
    end
    return {best}, rank
  end

  local keys, choose = {}, string.sub(serves, -1) == '\t' and best_queues or first_best_queue
  while #keys < free do
    local queues, rank = choose(math.min(free - #keys, 4))
    if not rank then break end
    for index, queue in ipairs(queues) do
      local share, taken = math.ceil((free - #keys) / (#queues - index + 1)), 0
      local front = call('ZRANGE', READY .. queue, 0, share, 'WITHSCORES')
      while taken < share and front[2 * taken + 1] and rank_of(front[2 * taken + 2]) <= rank do
        keys[#keys + 1], taken = front[2 * taken + 1], taken + 1
      end
      if taken > 0 then call('ZREMRANGEBYRANK', READY .. queue, 0, taken - 1) end
      local head = front[2 * taken + 2]
      if head then
        call('ZADD', HEADS, string.format('%d', rank_of(head) * SPAN + now), queue)
      else
        call('ZREM', HEADS, queue)
      end
    end
  end
  return keys
end

local function claim(consumer, serves, free, any_paused)
  local keys, only = {}, match(serves, '^\t([^\t]+)\t$')
  if free == '0' then return keys end
  if not only then
    if match(serves, '\tlanes [^\t]*$') then return deferred().claim_by_lanes(consumer, serves, tonumber(free)) end
    return claim_from_many(serves, tonumber(free), any_paused)
  end
  if any_paused and call('SISMEMBER', PAUSED, only) == 1 then return keys end
  local popped = call('ZPOPMIN', READY .. only, free)
  for at = 1, #popped, 2 do keys[#keys + 1] = popped[at] end
  if #keys < tonumber(free) then call('ZREM', HEADS, only) end
  return keys
end
