-- Dead letters: the newest are kept, within a count, a size and an age.
-- include: record
local DEAD = prefix .. 'dead'
local LETTERS = prefix .. 'letters'

-- A letter is its reason, a newline, and the job's record.
local function job_of(letter)
  return parse(match(call('HGET', LETTERS, letter) or '', '^[^\n]*\n(.*)'))
end

local function remove_letter(letter)
  call('HINCRBY', META, 'dead_bytes', 0 - call('HSTRLEN', LETTERS, letter))
  call('ZREM', DEAD, letter)
  return call('HDEL', LETTERS, letter)
end

local function discard_letter(letter)
  local job = job_of(letter)
  if job and job.waits_on ~= '' then call('UNLINK', BARRIER .. job.waits_on) end
  return remove_letter(letter)
end

local function add_letter(letter, entry)
  local most, most_bytes, keep = 10000, 128 * 2 ^ 20, 30 * DAY
  if call('ZCARD', DEAD) * call('HLEN', LETTERS) == 0 then
    -- They expired, or one of the two was evicted.
    call('UNLINK', DEAD, LETTERS)
    call('HSET', META, 'dead_bytes', 0)
  end
  -- What this counts beyond the letters that are there was trimmed, or expired.
  call('HINCRBY', META, 'buried', 1 - remove_letter(letter))
  call('HINCRBY', META, 'dead_bytes', #entry)
  for _ = 1, BATCH do
    local oldest = call('ZRANGE', DEAD, 0, 0, 'WITHSCORES')
    local has_room = call('ZCARD', DEAD) < most and call('HINCRBY', META, 'dead_bytes', 0) <= most_bytes
    if not oldest[1] or (has_room and now - oldest[2] < keep) then break end
    discard_letter(oldest[1])
  end
  call('ZADD', DEAD, now, letter)
  call('HSET', LETTERS, letter, entry)
  call('PEXPIRE', DEAD, keep)
  call('PEXPIRE', LETTERS, keep)
end

local function bury(key, reason)
  local record = call('HGET', JOBS, key) or ''
  local job, id = parse(record), match(key, '^[^\t]*')
  forget({key})
  call('HDEL', RECORDED, key)
  if not job then
    tell_waiters(id)
  elseif job.waits_on ~= '' then
    -- A replay needs what the barrier collected.
    call('PEXPIRE', BARRIER .. job.waits_on, 30 * DAY)
  end
  add_letter(new_key(id), reason .. '\n' .. record)
end

local function load_or_bury(key)
  return load_job(key) or bury(key, 'Corrupt: its record cannot be read')
end
