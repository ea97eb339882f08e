-- A numbered script's first arguments are a sender and its call number. A sender has one call in flight, so a number
-- that was seen before is a repeat after a lost reply. It gets the first answer, which is a string.
-- include: arguments
local sender, call_number = take(), take()

local function repeatable(work)
  -- The usual answer is written ahead, which saves most calls a command.
  local key = SENT .. sender
  local before = call('SET', key, call_number .. ' applied', 'PX', SENT_LIFE, 'GET')
  local last, answer = match(before or '0 ', '^(%d+) (.*)')
  if tonumber(call_number) > tonumber(last) then
    local ok, reply = pcall(work)
    if not ok then
      -- The error may be lost too, and a repeat must not hear that the call was applied.
      call('SET', key, last .. ' ' .. answer, 'KEEPTTL')
      error(reply, 0)
    end
    last, answer = call_number, reply
  end
  if answer ~= 'applied' or last ~= call_number then call('SET', key, last .. ' ' .. answer, 'KEEPTTL') end
  return answer
end
