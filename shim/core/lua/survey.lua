-- One page of all the jobs, each with its state.
-- ARGV: cursor, 1 to include payloads.
-- Reply: the next cursor, then {key, record, state, place in its queue} for each job.
-- flags: no-writes
-- include: record
local page = call('HSCAN', JOBS, ARGV[1], 'COUNT', BATCH)
local found = {page[1]}
for at = 1, #page[2], 2 do
  local key, record = page[2][at], page[2][at + 1]
  local job = parse(record)
  if job then
    local place = call('ZSCORE', READY .. job.queue, key)
    local waits = place or call('ZSCORE', SCHEDULED, key) or call('HEXISTS', PARKED, key) == 1
    if ARGV[2] ~= '1' then record = match(record, '^[^\n]*\n') end
    found[#found + 1] = {key, record, waits and 'waiting' or 'running', place and place % SPAN or 0}
  end
end
return found
