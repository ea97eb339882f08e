-- Puts a waiting delivery in its queue, its line or the schedule.
-- include: lines

local function needs_line(job)
  return job.line_key ~= '' or has_rule(job.name)
end

-- For a job that is due.
local function make_available(key, job)
  if not (is_fresh_call(job) and needs_line(job)) then return make_ready(key, job.queue, job.rank) end
  if tonumber(job.due) > now then
    -- It was made due early, and a line would send it back to the schedule.
    job.due = now
    save_job(key, job)
  end
  line_up(key, job)
end

local function next_sequence()
  return call('HINCRBY', META, 'sequence', '1') % SPAN
end

-- For a delivery that has been removed from SCHEDULED.
local function forget_place(key, queue)
  count_waiting('scheduled', queue, -1)
  if call('HEXISTS', WAITING, 'scheduled\t' .. queue) == 1 then return call('HDEL', PLACES .. queue, key) end
  call('UNLINK', PLACES .. queue)
end

local function place(key, job)
  if tonumber(job.due) <= now then return make_available(key, job) end
  call('ZADD', SCHEDULED, job.due, key)
  count_waiting('scheduled', job.queue, 1)
  call('HSET', PLACES .. job.queue, key, string.format('%d', next_sequence()))
  -- Sleepers look again within LONGEST_SLEEP anyway.
  if job.due - now < LONGEST_SLEEP then has_new_timer[job.queue] = true end
end

-- A start or an expiry is sent as '' for now, '+n' for n milliseconds from now, or a time.
local function parse_moment(when)
  if when == '' then return now end
  local delay = match(when, '^%+(%d+)')
  return delay and now + delay or tonumber(when)
end
