-- After Redis has lost a consumer's last turns, as in a failover: makes what it holds match what it runs.
-- ARGV: consumer, its last turn, then for each job that it has not settled: key, the turn that claimed it.
-- Reply: how many jobs were put back, because their outcomes are gone.
-- flags: allow-oom
-- include: lose withdraw
local held, lost = HELD .. ARGV[1], 0
local last_turn = match(call('HGET', held, TURN) or '', '^%d+')
if not last_turn or tonumber(last_turn) >= tonumber(ARGV[2]) then return 0 end

local kept = {[TURN] = true, [SERVES] = true}
for at = 3, #ARGV, 2 do
  local key, claimed = ARGV[at], call('HGET', held, ARGV[at])
  local job = not claimed and load_job(key)
  if claimed or (job and withdraw(key, job)) then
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
    lost = lost + 1
  end
end
call('HSET', held, TURN, ARGV[2])
announce()
return lost
