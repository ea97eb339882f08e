-- Moves chosen messages from one of a queue's lists to the holding list. One that has gone is skipped.
-- KEYS: the holding list, and the queue's list.
-- ARGV: the messages, oldest first.
-- Reply: none.
local holding, list = KEYS[1], KEYS[2]

for _, message in ipairs(ARGV) do
  if redis.call('LREM', list, -1, message) == 1 then redis.call('RPUSH', holding, message) end
end
