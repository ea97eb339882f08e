-- Applies a running job's effects, such as its progress, unless the job has ended or moved.
-- Reply: 'applied' or 'fenced'.
-- flags: allow-oom
-- include: effects held repeatable
local consumer, key, turn, claimed_at, effects = take(), take(), take(), tonumber(take()), take_list()

-- Redis was emptied after the claim. Nobody else can have the job, so its result and what follows still count.
local function is_forgotten()
  local began = tonumber(call('HGET', META, 'began') or '') or math.huge
  return claimed_at < began and call('HEXISTS', JOBS, key) == 0
end

return repeatable(function()
  local is_held = parse_claim(call('HGET', HELD .. consumer, key)).turn == turn
  if not is_held and not is_forgotten() then return 'fenced' end
  apply(effects)
  -- No settle will remove an ending or a state that was just saved.
  if not is_held then
    call('HDEL', RECORDED, key)
    call('HDEL', SAVED, key)
  end
  wake_consumers()
  return 'applied'
end)
