-- Counts one page of the dead letters that died between two times, by task, queue and the start of their reason.
-- A page starts after a mark and its score, which are '' at first.
-- Reply: the next page's mark ('' at the end) and score, and {task, queue, newest reason, count, first death,
--        last death} for each group.
-- flags: no-writes
-- include: record letter_entries
local mark, score, since, till = unpack(ARGV)
local PAGE, CHUNK, MOST_BYTES = 2000, 50, 2 ^ 22

local rank = mark ~= '' and call('ZSCORE', DEAD, mark) == score and call('ZREVRANK', DEAD, mark)
local from = rank and rank + 1 or call('ZCOUNT', DEAD, '(' .. (mark ~= '' and score or till), '+inf')
local left = call('ZCOUNT', DEAD, since, '+inf') - from
local page = left > 0 and call('ZREVRANGE', DEAD, from, from + math.min(left, PAGE) - 1) or {}
local some_are_overdue = call('ZCOUNT', EXPIRIES, '-inf', now) > 0
local groups, found, bytes, seen = {}, {}, 0, 0

local function count(letter, entry)
  local reason, record_at = match(entry, '^([^\n]*)\n?()')
  local name, queue = name_and_queue_at(entry, record_at)
  local subject = name .. '\t' .. queue .. '\t' .. match(reason, '^[^: ]*:?')
  local group = groups[subject]
  if not group then
    group = {name = name, queue = queue, reason = reason, count = 0, newest = letter}
    groups[subject], found[#found + 1] = group, group
  end
  group.count, group.oldest = group.count + 1, letter
end

while seen < #page and bytes < MOST_BYTES do
  for _, entry in ipairs(call('HMGET', LETTERS, unpack(page, seen + 1, math.min(seen + CHUNK, #page)))) do
    seen, bytes = seen + 1, bytes + #(entry or '')
    if entry and not (some_are_overdue and (expiry_of(page[seen]) or math.huge) <= now) then count(page[seen], entry) end
  end
end
for index, group in ipairs(found) do
  local first, last = call('ZSCORE', DEAD, group.oldest), call('ZSCORE', DEAD, group.newest)
  found[index] = {group.name, group.queue, group.reason, group.count, first, last}
end
if seen >= left then return {'', '', found} end
return {page[seen], call('ZSCORE', DEAD, page[seen]), found}
