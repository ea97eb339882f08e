-- ARGV[1] and ARGV[2] are a sender and its call number. A sender has one call in flight, so a number that
-- was seen before is a repeat after a lost reply. It gets the first answer, which is a string.
local function repeatable(work)
  local key, number = prefix .. 'sent:' .. ARGV[1], ARGV[2]
  local last, answer = match(call('GET', key) or '0 ', '^(%d+) (.*)')
  if tonumber(number) > tonumber(last) then last, answer = number, work() end
  -- Written on a repeat too, so that a WAIT after it covers the first try's writes.
  call('SET', key, last .. ' ' .. answer, 'PX', '300000')
  return answer
end
