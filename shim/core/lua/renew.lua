-- Extends a worker's lease, and recovers the jobs of one worker whose lease has run out.
-- ARGV: worker, lease in ms, '1' if it may reap.
-- Reply: now, the stored format, 1 if the worker must enlist again, {reaped worker, its jobs} or {},
--        and {consumer, key, signal} for each of its running jobs that must stop.
-- flags: allow-oom
-- include: lose
local worker, workers = ARGV[1], prefix .. 'workers'
-- This very call may have sat out an outage, so its own lease must show that contact was unbroken.
local may_reap = ARGV[3] == '1' and tonumber(call('ZSCORE', workers, worker) or 0) - now > ARGV[2] / 3
call('ZADD', workers, now + ARGV[2], worker)
local unlisted = 1 - call('HEXISTS', prefix .. 'roster', worker)

local reaped = may_reap and call('ZRANGEBYSCORE', workers, '-inf', now, 'LIMIT', 0, 1) or {}
if reaped[1] then reaped[2] = dismiss_worker(reaped[1], 'lost') end

local stops = {}
if call('EXISTS', STOPS) == 1 then
  for _, consumer in ipairs(call('SMEMBERS', prefix .. 'crew:' .. worker)) do
    for _, key in ipairs(call('HKEYS', HELD .. consumer)) do
      local signal = call('HGET', STOPS, key)
      if signal and signal ~= '' then stops[#stops + 1] = {consumer, key, signal} end
    end
  end
end
announce()
return {now, call('HGET', META, 'format') or '0', unlisted, reaped, stops}
