-- Reply: {worker, ms left of its lease, its roster entry} for each enlisted worker.
-- flags: no-writes
local reply, leases = {}, call('ZRANGE', prefix .. 'workers', 0, -1, 'WITHSCORES')
for at = 1, #leases, 2 do
  local entry = call('HGET', prefix .. 'roster', leases[at])
  if entry then reply[#reply + 1] = {leases[at], leases[at + 1] - now, entry} end
end
return reply
