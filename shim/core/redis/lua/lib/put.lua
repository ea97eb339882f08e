-- Stores a job that is delayed, unique, limited, revoked, behind a barrier, or under an id that is in use.
-- include: effects place

-- An ordered job takes its place when it is sent, whatever its delay. A retry already has its place.
local function is_ordered(job, says_sender)
  if says_sender == '' and not (has_rule(job.name) and load_task(job.name).rule.is_ordered) then return false end
  return touch_key(load_task(job.name), job.line_key).holder ~= job.id
end

-- Gives the mode, the start, the expiry, and whether the sender says that the job is ordered.
local function parse_put(fields)
  return match(fields, '^([^\t]*)\t?([^\t]*)\t?([^\t]*)\t?[^\t]*\t?([^\t]*)')
end

local function set_times(job, when, expires)
  job.due = math.max(now, parse_moment(when))
  if expires ~= '' then job.expires = parse_moment(expires) end
end

local function place_new(key, job, ordered)
  if job.due > now and is_ordered(job, ordered) then return line_up(key, job) end
  place(key, job)
end

local function put(job, fields)
  local mode, when, expires, ordered = parse_put(fields)
  if mode == 'unique' and call('HEXISTS', JOBS, job.id) == 1 then return end
  if mode ~= '' then reset_id(job.id) end
  set_times(job, when, expires)
  if is_revoked(job.id) then job.fate = 'aborted' end
  local key = insert_record(job.id, format_record(job))
  if job.waits_on ~= '' and tonumber(call('HGET', BARRIER .. job.waits_on, LEFT) or 0) > 0 then
    call('HSET', BARRIER .. job.waits_on, JOB, key, WHEN, when)
    call('HSET', PARKED, key, '')
    count_waiting('blocked', job.queue, 1)
  elseif job.fate ~= '' then
    make_ready(key, job.queue, FINALIZE)
  else
    place_new(key, job, ordered)
  end
  return key
end

-- A resume is a put whose blob starts with the job's saved state. Gives the put's fields and blob, and that state.
local function parse_resume(fields, blob)
  local size, put_fields = match(fields, '^(%d+)\t?(.*)')
  return put_fields, string.sub(blob, size + 1), string.sub(blob, 1, size)
end

function effect.resume(fields, blob)
  local put_fields, put_blob, state = parse_resume(fields, blob)
  local key = put(parse_record((new_record(put_blob))), put_fields)
  if key then call('HSET', SAVED, key, state) end
end

function effect.save(key, state)
  if state == '' then call('HDEL', SAVED, key) else call('HSET', SAVED, key, state) end
end

function effect.record(key, ending)
  call('HSET', RECORDED, key, ending)
end

function effect.unshare(key)
  stop_sharing(key, '=')
end
