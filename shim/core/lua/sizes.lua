-- Reply: {queue, ready jobs, ms that the oldest has waited} for each queue with ready jobs,
--        the WAITING hash, and the paused queues.
-- flags: no-writes
-- include: record
local ready = {}
for _, queue in ipairs(call('ZRANGE', HEADS, 0, -1)) do
  local key, oldest, rank = READY .. queue, now, RECOVERED
  while rank <= LAST_RANK do
    local head = call('ZRANGEBYSCORE', key, rank * SPAN, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)
    if not head[1] then break end
    local job = load_job(head[1])
    if job then oldest = math.min(oldest, tonumber(job.due)) end
    rank = math.floor(tonumber(head[2]) / SPAN) + 1
  end
  ready[#ready + 1] = {queue, call('ZCOUNT', key, RECOVERED * SPAN, '+inf'), now - oldest}
end
return {ready, call('HGETALL', WAITING), call('SMEMBERS', PAUSED)}
