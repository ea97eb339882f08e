-- A keeper's one call: extend its worker's lease, and recover the jobs of one worker whose lease has run out.
-- Reply: the time, since when this keeper has been in contact, when it could next reap, and {worker, jobs} if it did.
-- flags: allow-oom
-- include: recover
local worker, lease, longest_gap, last_renewal, in_contact_since, is_stopping = unpack(ARGV)
local since = math.abs(now - last_renewal) <= tonumber(longest_gap) and tonumber(in_contact_since) or now
-- A worker that has left or was reaped stays so, until it registers again itself.
if not call('ZSCORE', WORKERS, worker) then return {now, since, now + lease, false} end
call('ZADD', WORKERS, now + lease, worker)
if is_stopping == '1' then call('SADD', STOPPING, worker) end

-- After an outage every lease has lapsed, so the others get a full lease to renew theirs.
local oldest, lease_end = unpack(call('ZRANGE', WORKERS, 0, 0, 'WITHSCORES'))
local reap_at = math.max(tonumber(lease_end), since + lease)
local reaped = reap_at <= now and {oldest, fence_worker(oldest, 'lost')}
-- The worker may only be frozen or cut off. This tells it from a Redis that has come back empty.
if reaped and reaped[2] > 0 then call('SET', FENCED .. oldest, now_text, 'PX', DAY) end
wake_consumers()
return {now, since, reap_at, reaped}
