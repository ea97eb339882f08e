-- Lets a claimed job start within a limit, or takes it from its consumer to wait in the limit's line.
-- ARGV: consumer, key, the turn that claimed it, limit.
-- Reply: 1 if it may start.
-- flags: allow-oom
-- include: lose
local held, key, limit = HELD .. ARGV[1], ARGV[2], ARGV[4]
local claimed = call('HGET', held, key) or ''
local turn, admitted = match(claimed, '^%d+\t(%d+)(.*)')
if turn ~= ARGV[3] then return 0 end
if admitted ~= '' then return 1 end

local free, later = room(limit)
if free > 0 then
  local concurrency, starts, per, name = match(limit, '^(%d+) (%d+) (%d+) (.*)')
  if concurrency ~= '0' then call('SADD', prefix .. 'slots:' .. name, key) end
  if starts ~= '0' then
    call('ZADD', prefix .. 'starts:' .. name, now, new_key(''))
    call('PEXPIRE', prefix .. 'starts:' .. name, per)
  end
  call('HSET', held, key, claimed .. '\t' .. limit)
  return 1
end

call('HDEL', held, key)
local is_stopped = call('HEXISTS', STOPS, key) == 1
local job = not is_stopped and load_or_bury(key)
if is_stopped then
  lose(key, 'aborted', claimed)
elseif job then
  -- Ordered by when it was due, a job that is turned away twice keeps its place.
  call('ZADD', prefix .. 'line:' .. limit, job.rank * SPAN + job.due, key)
  call('HSET', PARKED, key, limit)
  tally('throttled', job.queue, 1)
  call('ZADD', SCHEDULED, 'LT', later, '\tlimit\t' .. limit)
  alarmed[job.queue] = true
end
announce()
return 0
