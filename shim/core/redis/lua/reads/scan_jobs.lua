-- Reads one page of all the jobs, each with its state.
-- Reply: the next cursor, and {key, record, 1 if it is running, its sequence in its queue or line, or 0} for each job.
--        The job that holds an ordered key has the sequence -1.
-- flags: no-writes
-- include: lines
local cursor, with_payloads = unpack(ARGV)
local next_cursor, page = unpack(call('HSCAN', JOBS, cursor, 'COUNT', BATCH))
local found = {}
for at = 1, #page, 2 do
  local key, record = page[at], page[at + 1]
  local job = parse_record(record)
  if job then
    local score = call('ZSCORE', READY .. job.queue, key) or call('ZSCORE', line_of(job), key)
    local waits = score or call('ZSCORE', SCHEDULED, key) or call('HEXISTS', PARKED, key) == 1
    if with_payloads ~= '1' then record = match(record, '^[^\n]*\n') end
    found[#found + 1] = {key, record, waits and 0 or 1, score == '0' and -1 or score and score % SPAN or 0}
  end
end
return {next_cursor, found}
