-- After Redis has lost a consumer's last turns, as in a failover: makes what it holds match what it runs.
-- ARGV: consumer, its last turn, then for each job that it has not settled: key, the turn that claimed it, due.
-- Reply: the fields of its hash, and so the keys that it still holds.
-- flags: allow-oom
-- include: lose withdraw
local held = HELD .. ARGV[1]
local last_turn = match(call('HGET', held, TURN) or '', '^%d+')
if not last_turn or tonumber(last_turn) >= tonumber(ARGV[2]) then return call('HKEYS', held) end

local kept = {[TURN] = true, [SERVES] = true}
for at = 3, #ARGV, 3 do
  local key, claimed, job = ARGV[at], call('HGET', held, ARGV[at]), load_job(ARGV[at])
  -- A key may be used again, but not with the same due time.
  if job and job.due == ARGV[at + 2] and (claimed or withdraw(key, job)) then
    kept[key] = true
    call('HSET', held, key, now .. '\t' .. ARGV[at + 1] .. (match(claimed or '', '^%d+\t%d+(.*)') or ''))
  end
end
local claims = call('HGETALL', held)
for at = 1, #claims, 2 do
  if not kept[claims[at]] then
    call('HDEL', held, claims[at])
    free_slot(claims[at], claims[at + 1])
    lose(claims[at], 'lost', claims[at + 1])
  end
end
call('HSET', held, TURN, ARGV[2])
announce()
return call('HKEYS', held)
