-- Dead letters: the newest are kept, within a count, a size and an age.
-- include: record
local DEAD, LETTERS = prefix .. 'dead', prefix .. 'letters'

local function remove_letter(key)
  call('HINCRBY', META, 'dead_bytes', 0 - #(call('HGET', LETTERS, key) or ''))
  call('ZREM', DEAD, key)
  return call('HDEL', LETTERS, key)
end

local function bury(key, reason)
  local most, most_bytes, keep = 10000, 128 * 2 ^ 20, 30 * DAY
  local record = call('HGET', JOBS, key) or ''
  local job, letter, entry = parse(record), new_key(match(key, '^[^\t]*')), reason .. '\n' .. record
  forget({key})
  -- A replay needs what the barrier collected.
  if job and job.waits_on ~= '' then call('PEXPIRE', BARRIER .. job.waits_on, keep) end
  if call('EXISTS', DEAD) == 0 then call('HSET', META, 'dead_bytes', 0) end
  call('HINCRBY', META, 'dead_bytes', #entry)
  for _ = 1, BATCH do
    local count = call('ZCARD', DEAD)
    if count == 0 or (count < most and tonumber(call('HGET', META, 'dead_bytes')) <= most_bytes) then break end
    remove_letter(call('ZRANGE', DEAD, 0, 0)[1])
    call('HINCRBY', META, 'dead_trimmed', 1)
  end
  call('ZADD', DEAD, now, letter)
  call('HSET', LETTERS, letter, entry)
  call('PEXPIRE', DEAD, keep)
  call('PEXPIRE', LETTERS, keep)
end

local function load_or_bury(key)
  return load_job(key) or bury(key, 'Corrupt: its record cannot be read')
end
