-- Sends one plain job, and ends the script before the rest is even defined, which saves a third of its work.
-- It writes nothing unless it applies. tests/faults/test_shortcuts.py holds it to what the rest would have done.
local function enqueue_plain(sender, call_number, _, _, blob)
  local id, name, queue, rank, _, _, _, _, line_key = match(blob, HEAD)
  if line_key ~= '' then return end
  if call('EXISTS', REVOKED, RULES) > 0 then
    local rules = call('HMGET', RULES, name, SELECTIONS)
    if rules[1] or rules[2] or call('ZSCORE', REVOKED, id) then return end
  end
  local is_repeat = tonumber(call_number) <= tonumber(match(call('GET', SENT .. sender) or '0', '^%d+'))
  if is_repeat or try('HSETNX', JOBS, id, now_text .. UNTRIED .. blob) ~= 1 then return end

  local lane = rank * SPAN
  call('ZADD', READY .. queue, string.format('%d', lane + call('HINCRBY', META, 'sequence', '1') % SPAN), id)
  call('ZADD', HEADS, 'LT', string.format('%d', lane + now), queue)
  if call('ZADD', WAKE .. queue, '0', '') == 1 then call('PEXPIRE', WAKE .. queue, MARKER_LIFE) end
  call('SET', SENT .. sender, call_number .. ' applied', 'PX', SENT_LIFE)
  return true
end

if #ARGV == 5 and ARGV[4] == 'put' and enqueue_plain(unpack(ARGV)) then return 'applied' end
