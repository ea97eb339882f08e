-- A limit is '<concurrency> <starts> <per ms> <name>', with 0 for no bound. Jobs past it wait in its line.
-- A line has a timer that sets itself again, so it drains even if a released job never asks to start.
-- include: place bury

-- Returns how many more may start now, and when to look again.
local function room(limit)
  local concurrency, starts, per, name = match(limit, '^(%d+) (%d+) (%d+) (.*)')
  local free, later = BATCH, now + 1000
  if concurrency ~= '0' then free = math.min(free, concurrency - call('SCARD', prefix .. 'slots:' .. name)) end
  if starts ~= '0' then
    local log = prefix .. 'starts:' .. name
    call('ZREMRANGEBYSCORE', log, '-inf', now - per)
    local unused = starts - call('ZCARD', log)
    if free > 0 then later = (call('ZRANGE', log, 0, 0, 'WITHSCORES')[2] or now) + per end
    if unused > BATCH then later = math.min(later, now + 10) end
    free = math.min(free, unused)
  end
  return free, later
end

local function advance_line(limit)
  local line, timer = prefix .. 'line:' .. limit, '\tlimit\t' .. limit
  local free, later = room(limit)
  local released = free > 0 and call('ZPOPMIN', line, free) or {}
  for at = 1, #released, 2 do
    call('HDEL', PARKED, released[at])
    local job = load_or_bury(released[at])
    if job then
      tally('throttled', job.queue, -1)
      make_ready(released[at], job.queue, RECOVERED)
    end
  end
  if call('EXISTS', line) == 1 then call('ZADD', SCHEDULED, later, timer) else call('ZREM', SCHEDULED, timer) end
end

-- A claim is '<started>\t<turn>', then '\t<limit>' once admitted.
local function free_slot(key, claim)
  local limit, name = match(claim, '^%d+\t%d+\t(%d+ %d+ %d+ (.*))')
  if limit and call('SREM', prefix .. 'slots:' .. name, key) == 1 then advance_line(limit) end
end
