-- What a worker needs to know of itself: its lease, whether it was fenced, and which of its jobs were revoked.
-- Reply: a `Standing` of leases.py.
-- flags: no-writes
local worker = unpack(ARGV)
local consumers, stops = call('SMEMBERS', CONSUMERS .. worker), {}
if call('EXISTS', STOPS) == 1 then
  for _, consumer in ipairs(consumers) do
    for _, key in ipairs(call('HKEYS', HELD .. consumer)) do
      local signal = call('HGET', STOPS, key)
      if signal and signal ~= '' then stops[#stops + 1] = {consumer, key, signal} end
    end
  end
end
local lease_end = call('HEXISTS', ROSTER, worker) == 1 and call('ZSCORE', WORKERS, worker)
local fenced_at = tonumber(call('GET', FENCED .. worker) or '') or 0
return {now, lease_end and lease_end - now, fenced_at, call('HGET', META, 'format') or '0', consumers, stops}
