-- Dead letters. One whose job got its verdict is kept within an age and a total size. Any other is never trimmed.
-- include: deliveries letter_entries
local MOST_LETTER_BYTES = 128 * 2 ^ 20
local STEP_BYTES = 8 * 2 ^ 20 -- A replay or discard takes no further letter once it has read this much.

local letter_budget

-- A small Redis must keep its room for jobs, so letters get at most a tenth of it. INFO may be denied.
local function most_letter_bytes()
  if not letter_budget then
    local info = try('INFO', 'memory')
    local limit = type(info) == 'string' and tonumber(match(info, '\nmaxmemory:(%d+)') or '') or 0
    letter_budget = limit > 0 and math.min(limit / 10, MOST_LETTER_BYTES) or MOST_LETTER_BYTES
  end
  return letter_budget
end

local function job_of_entry(entry)
  return parse_record(string.sub(entry, match(entry, '^[^\n]*\n?()')))
end

local function size_of_entry(entry)
  local _, hidden = parse_stub(entry)
  return #entry + (hidden or 0)
end

-- A replay needs what the job's barrier collected. With no `life`, that is kept for good.
local function keep_barrier(job, life)
  if not job or job.waits_on == '' then return end
  for _, key in ipairs({BARRIER .. job.waits_on, BARRIER .. job.waits_on .. ANNEX}) do
    if life then call('PEXPIRE', key, life) else call('PERSIST', key) end
  end
end

-- Whatever this counts beyond the letters that are there was trimmed, or expired.
local function count_letters(change)
  call('HINCRBY', META, 'buried', change)
end

local function count_bytes(change)
  return call('HINCRBY', META, 'trimmable_bytes', change)
end

-- With no `expiry`, the letter is never trimmed.
local function set_expiry(letter, entry, expiry)
  call('ZADD', EXPIRIES, expiry or '+inf', letter)
  if expiry then count_bytes(size_of_entry(entry)) end
end

-- Workers trim letters. In case none is left, the keys lapse a little after the last letter, if all may be trimmed.
local function set_life_of_letters()
  local last = call('ZRANGE', EXPIRIES, -1, -1)[1]
  local expiry = last and call('ZCARD', DEAD) <= call('ZCARD', EXPIRIES) and expiry_of(last)
  for _, key in ipairs({DEAD, LETTERS, EXPIRIES}) do
    if expiry then call('PEXPIREAT', key, math.max(expiry, now) + 60000) else call('PERSIST', key) end
  end
end

local function remove_letter(letter, entry)
  if expiry_of(letter) then count_bytes(0 - size_of_entry(entry)) end
  call('UNLINK', HIDDEN .. letter)
  call('ZREM', EXPIRIES, letter)
  call('ZREM', DEAD, letter)
  return call('HDEL', LETTERS, letter)
end

-- Gives 1 if the letter was there, its size, and its job.
local function discard_letter(letter)
  local entry = call('HGET', LETTERS, letter) or ''
  local job = job_of_entry(entry)
  keep_barrier(job, 0)
  return remove_letter(letter, entry), #entry, job
end

-- Trims a batch, from the letter that has least time left, until `room` more bytes fit and none is overdue.
local function trim_letters(room)
  local bytes = 0
  for _ = 1, BATCH do
    local first = call('ZRANGE', EXPIRIES, 0, 0)[1]
    local expiry = first and expiry_of(first)
    if not expiry then return call('HDEL', META, 'trimmable_bytes') end
    local cause = expiry <= now and 'age' or count_bytes(0) + room > most_letter_bytes() and 'size'
    if not cause or bytes > MOST_LETTER_BYTES then return end
    local was_there, size, job = discard_letter(first)
    local field = cause .. '\t' .. (job and job.name or '')
    call('HINCRBY', TRIMMED, field, was_there)
    call('HINCRBY', UNLOGGED, field, was_there)
    if cause == 'size' then call('HSET', META, 'overflowed', now_text) end
    bytes = bytes + size
  end
end

-- With no `life`, the letter is never trimmed.
local function add_letter(letter, entry, life)
  if call('ZCARD', DEAD) * call('HLEN', LETTERS) == 0 then
    -- The letters expired, or one of their keys was evicted.
    call('UNLINK', DEAD, LETTERS)
    if call('ZCARD', EXPIRIES) > 0 then call('UNLINK', EXPIRIES) end
    call('HDEL', META, 'trimmable_bytes')
  end
  local earlier = call('HGET', LETTERS, letter)
  count_letters(1 - (earlier and remove_letter(letter, earlier) or 0))
  if life and count_bytes(0) + size_of_entry(entry) > most_letter_bytes() then trim_letters(size_of_entry(entry)) end
  call('ZADD', DEAD, now, letter)
  call('HSET', LETTERS, letter, entry)
  set_expiry(letter, entry, life and now + life)
  set_life_of_letters()
end

-- A fault's letter holds no job.
local function add_fault_letter(subject, reason)
  add_letter(subject .. '\tfault', reason .. '\n', 30 * DAY)
end

-- `detail` is the reason. If the job got its verdict, two fields come before that: how long to keep the letter,
-- and how long to keep a payload that holds something hidden.
local function dead_letter(key, detail)
  local life, payload_life, reason = match(detail, '^(%d+)\t(%d*)\t(.*)')
  local record = call('HGET', JOBS, key) or ''
  local job, id = parse_record(record), match(key, '^[^\t]*')
  delete_records({key})
  call('HDEL', RECORDED, key)
  call('HDEL', SAVED, key)
  if not job then tell_waiters(id) end
  keep_barrier(job, tonumber(payload_life or '') or life)
  if life == '0' then return end
  local letter = new_key(id)
  if job and tonumber(payload_life or '') then
    local head = match(record, '^[^\n]*\n')
    local payload = string.sub(record, #head + 1)
    if payload_life ~= '0' then call('SET', HIDDEN .. letter, payload, 'PX', payload_life) end
    record = head .. format_stub(payload_life == '0' and 0 or #payload)
  end
  add_letter(letter, (reason or detail) .. '\n' .. record, life)
end

local function load_or_dead_letter(key)
  return load_job(key) or dead_letter(key, 'Corrupt: its record cannot be read')
end
