-- Searches one page of a feed, newest first, as far back as its life.
-- Reply: the position of the page's last item, or false if it is empty, and the items that match.
-- flags: no-writes
-- include: arguments filter
local feed, start, size, life = take(), take(), take(), take()
local all_of, any_of, oldest = take_list(), take_list(), string.format('%d', math.max(now - life, 0))
local last, matches = false, {}
for _, item in ipairs(call('XREVRANGE', FEED .. feed, start, oldest, 'COUNT', size)) do
  local position, fields = unpack(item)
  local _, entry = unpack(fields)
  last = position
  if passes(entry, all_of, any_of) then matches[#matches + 1] = entry end
end
return {last, matches}
