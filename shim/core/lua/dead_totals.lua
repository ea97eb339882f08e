-- Reply: how many dead letters there are, and how many were trimmed or expired.
-- flags: no-writes
local kept = call('ZCARD', prefix .. 'dead')
return {kept, math.max((tonumber(call('HGET', META, 'buried') or 0) or 0) - kept, 0)}
