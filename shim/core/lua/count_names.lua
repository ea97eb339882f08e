-- Counts one page of all the jobs by what they call.
-- ARGV: cursor.
-- Reply: the next cursor, then {'<name>\t<queue>\t<rank>\t<kind>', count} for each that occurs.
-- flags: no-writes
local page, counts = call('HSCAN', JOBS, ARGV[1], 'COUNT', 2 * BATCH), {}
for at = 2, #page[2], 2 do
  local called = match(page[2][at], '^%d+\t%d+\t%d+\t[^\t]*\t%d*\t%d*\t[^\t]+\t([^\t]+\t[^\t]+\t%d+\t[^\t]*)\t')
  if called then counts[called] = (counts[called] or 0) + 1 end
end
local reply = {page[1]}
for called, count in pairs(counts) do reply[#reply + 1] = {called, count} end
return reply
