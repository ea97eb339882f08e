-- Reply: {task, key, waiting jobs, queue, delivery} for the keys with the most waiting jobs, most first.
--        The delivery is the last of the key's longest line, and the queue is that line's.
-- flags: no-writes
-- include: lines
local most = unpack(ARGV)
local rows, page = {}, call('ZREVRANGE', BUSIEST, 0, most - 1, 'WITHSCORES')
for at = 1, #page, 2 do
  local name, key = match(page[at], '^([^\t]*)\t?(.*)')
  local longest, size = nil, 0
  for where, line in next, read_key(load_task(name), key).lines do
    if line.size > size then longest, size = where, line.size end
  end
  local last = longest and call('ZRANGE', line_name(name, key, longest), -1, -1)[1]
  if last then rows[#rows + 1] = {name, key, tonumber(page[at + 1]), match(longest, '^[^\t]*'), last} end
end
return rows
