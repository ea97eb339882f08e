-- Makes what Redis holds for a consumer match what it runs, after Redis has lost its last turns, as in a failover.
-- Reply: the fields of its hash, and so the keys that it still holds.
-- flags: allow-oom
-- include: arguments recover withdraw
local consumer, turn = take(), take()
local held = HELD .. consumer
local unsettled = {}
for index = 1, tonumber(take()) do unsettled[index] = {key = take(), turn = take(), due = take()} end

local stored_turn = match(call('HGET', held, TURN) or '', '^%d+')
if not stored_turn or tonumber(stored_turn) >= tonumber(turn) then return call('HKEYS', held) end

local kept = {[TURN] = true, [SERVES] = true}
for _, attempt in ipairs(unsettled) do
  local key = attempt.key
  local claimed, job = call('HGET', held, key), load_job(key)
  -- A key may be used again, but not with the same due time.
  if job and job.due == attempt.due and (claimed or withdraw(key, job)) then
    local admission = parse_claim(claimed).admission or readmit(key, job)
    kept[key] = true
    call('HSET', held, key, format_claim(now, attempt.turn, admission))
  end
end
local fields = call('HGETALL', held)
for at = 1, #fields, 2 do
  local key, claim = fields[at], parse_claim(fields[at + 1], consumer)
  if not kept[key] then
    call('HDEL', held, key)
    release_permits(key, claim)
    recover_job(key, 'lost', claim)
  end
end
call('HSET', held, TURN, turn)
wake_consumers()
return call('HKEYS', held)
