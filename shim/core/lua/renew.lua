-- Extends a worker's lease, and recovers the jobs of one worker whose lease has run out.
-- ARGV: worker, lease in ms, the longest gap between renewals that is no outage,
--       the last renewal that the worker heard of, and since when its contact is unbroken.
-- Reply: now, since when its contact is unbroken, when it could next reap, the stored format,
--        1 if it must enlist again, {reaped worker, its jobs} or {}, its consumers,
--        and {consumer, key, signal} for each of its running jobs that must stop.
-- flags: allow-oom
-- include: lose
local worker, lease, workers = ARGV[1], ARGV[2], prefix .. 'workers'
local since = math.abs(now - ARGV[4]) <= tonumber(ARGV[3]) and tonumber(ARGV[5]) or now
call('ZADD', workers, now + lease, worker)
local unlisted = 1 - call('HEXISTS', prefix .. 'roster', worker)

-- After an outage every lease has lapsed, so the others get a full lease to renew theirs.
local first = call('ZRANGE', workers, 0, 0, 'WITHSCORES')
local reap_at = math.max(tonumber(first[2]), since + lease)
local reaped = reap_at <= now and {first[1], dismiss_worker(first[1], 'lost')} or {}

local crew, stops = call('SMEMBERS', prefix .. 'crew:' .. worker), {}
if call('EXISTS', STOPS) == 1 then
  for _, consumer in ipairs(crew) do
    for _, key in ipairs(call('HKEYS', HELD .. consumer)) do
      local signal = call('HGET', STOPS, key)
      if signal and signal ~= '' then stops[#stops + 1] = {consumer, key, signal} end
    end
  end
end
announce()
return {now, since, reap_at, call('HGET', META, 'format') or '0', unlisted, reaped, crew, stops}
