-- The exchange of a busy process on one queue: a plain job has finished, and the next is plain too, if there is one.
-- It ends the script before the rest is even defined, which saves a third of its work, and writes nothing unless it
-- applies. tests/faults/test_shortcuts.py holds it to what the rest would have done.
-- include: writes
local function exchange_plain(_, consumer, turn, free, has_slept, _, _, lane_plan, journal, _, ended, verb, _, _, line, blob)
  if free ~= '1' or has_slept == '1' or lane_plan ~= '' or verb ~= 'finish' then return end
  local effect, fields = match(line or '', '^(%a*)\t?(.*)')
  if (line and not is_write(effect)) or string.find(ended, '\t', 1, true) then return end

  local held = HELD .. consumer
  local claim, serves, last_exchange = unpack(call('HMGET', held, ended, SERVES, TURN))
  local queue = serves and match(serves, '^\t([^\t\v*]+)\t$')
  if not (queue and claim and string.find(claim, '^%d+\t%d+$')) then return end
  if not last_exchange or turn - match(last_exchange, '^%d+') ~= 1 then return end

  local key = call('ZRANGE', READY .. queue, '0', '0')[1]
  local record = key and call('HGET', JOBS, key)
  local due = tonumber(call('ZRANGE', SCHEDULED, '0', '0', 'WITHSCORES')[2] or '')
  local is_unusual = call('EXISTS', STOPS, RECORDED, PAUSED, RULES) > 0
  if is_unusual then
    if call('SISMEMBER', PAUSED, queue) == 1 or call('EXISTS', STOPS, OFFERS .. queue) > 0 then return end
    if record and call('HEXISTS', RULES, match(record, NAME) or '') == 1 then return end
    local timer = tonumber(call('ZRANGE', TIMERS, '0', '0', 'WITHSCORES')[2] or '')
    due = timer and math.min(due or timer, timer) or due
  end
  if (key and not record) or (due and due <= now) then return end

  if journal ~= '' then call('APPEND', JOURNAL .. consumer, journal) end
  call('HDEL', held, ended)
  call('HDEL', JOBS, ended)
  if is_unusual then call('HDEL', RECORDED, ended) end
  if line then
    local ok, problem = pcall(apply_write, effect, fields, blob)
    if not ok then
      note_refusal(effect, line, problem)
      due = now -- The next exchange makes the note a dead letter.
    end
  end
  local due_in = due ~= nil and math.min(due - now, DAY)
  if not key then
    call('ZREM', HEADS, queue)
    call('HSET', held, TURN, turn .. '\n')
    return {now, due_in, serves, {}, {}, {}}
  end
  call('ZREM', READY .. queue, key)
  call('HSET', held, TURN, turn .. '\n' .. key, key, now_text .. '\t' .. turn)
  return {now, due_in, false, {key}, {record}, {}}
end

-- These are the lengths with one outcome, which has no effect or one.
local shortcut = (#ARGV == 14 or #ARGV == 16) and exchange_plain(unpack(ARGV))
if shortcut then return shortcut end
