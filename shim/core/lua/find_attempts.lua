-- Searches one page of a feed, newest first.
-- ARGV: feed, where the page starts, its size, needles.
-- Reply: the position of the page's last item ('' if it is empty), then the items that match.
-- flags: no-writes
-- include: needles
local matches, reply = matcher(4), {''}
for _, item in ipairs(call('XREVRANGE', prefix .. 'feed:' .. ARGV[1], ARGV[2], '-', 'COUNT', ARGV[3])) do
  reply[1] = item[1]
  if matches(item[2][2]) then reply[#reply + 1] = item[2][2] end
end
return reply
