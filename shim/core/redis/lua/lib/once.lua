-- Calls that share a job. A debounced or unique call joins a live delivery, and a repeated one the job that it made.
-- include: put withdraw

-- The sender learns that its call has become part of another job.
local function note_join(own, ids)
  joins = joins or {}
  joins[own] = ids
end

-- Gives the key and the job that calls with this digest may join, and the latest time at which that falls due.
local function shared_job(digest)
  local latest, key = match(call('HGET', SHARED, digest) or '', '^(%d*) (.*)')
  return key, key and load_job(key), tonumber(latest or '')
end

-- The key ends in a sign and the digest, so that the entry in SHARED goes when the record does.
local function put_shared(job, sign, digest, latest, ordered)
  local key = new_key(job.id) .. sign .. digest
  save_job(key, job)
  call('SADD', TWINS .. job.id, key)
  call('HSET', SHARED, digest, (latest and string.format('%d', latest) or '') .. ' ' .. key)
  place_new(key, job, ordered)
  return key
end

-- A delivery that has run has no entry in SHARED by the time that it waits again, unless it has a fate.
local function is_unstarted(key, job)
  if job.fate ~= '' then return false end
  return call('ZSCORE', SCHEDULED, key) or call('HEXISTS', PARKED, key) == 1 or call('ZSCORE', READY .. job.queue, key)
end

-- `job.due` is the start that the call itself asks for, which always holds.
local function debounce(job, digest, wait, max_wait, ordered)
  local key, old, latest = shared_job(digest)
  if not (old and is_unstarted(key, old)) then
    latest = max_wait and now + max_wait
    job.due = math.max(job.due, math.min(now + wait, latest or math.huge))
    return put_shared(job, '~', digest, latest, ordered)
  end
  note_join(job.id, old.id)
  set_id(job, old.id)
  local stays = where_of(job) == where_of(old)
  if tonumber(old.due) <= now and job.due <= now then
    -- The job only waits for a worker or a limit. Were it sent back, steady calls would keep it from ever running.
    job.due = tonumber(old.due)
  else
    job.due = math.max(job.due, math.min(now + wait, latest or math.huge))
    stays = stays and ordered ~= '' and call('HEXISTS', PARKED, key) == 1
  end
  save_job(key, job)
  if stays then return end
  withdraw(key, old)
  forget_if_empty(old.queue)
  place_new(key, job, ordered)
end

-- A call that keeps its own id joins no other job. A retry so takes over from the delivery that sent it.
local function join(job, digest, keeps_id, ordered)
  local key, old = shared_job(digest)
  if not old or old.id == job.id or call('HEXISTS', STOPS, key) == 1 then
    return put_shared(job, '=', digest, nil, ordered)
  end
  if not keeps_id then return note_join(job.id, old.id) end
  key = insert_record(job.id, format_record(job))
  place_new(key, job, ordered)
  return key
end

-- Gives the key of the new delivery, if the call has made one.
local function share(job, how, digest, wait, max_wait, put_fields)
  local _, when, expires, ordered = parse_put(put_fields)
  set_times(job, when, expires)
  if is_revoked(job.id) then return put(job, put_fields) end
  if how == 'debounce' then return debounce(job, digest, tonumber(wait), tonumber(max_wait), ordered) end
  return join(job, digest, how == 'hold', ordered)
end

function effect.share(fields, blob)
  local how, digest, wait, max_wait, verb, put_fields = match(fields, '^(%a+)\t(%x+)\t(%d+)\t(%d*)\n(%a+)\t?(.*)')
  local state
  if verb == 'resume' then put_fields, blob, state = parse_resume(put_fields, blob) end
  local key = share(parse_record((new_record(blob))), how, digest, wait, max_wait, put_fields)
  if key and state then call('HSET', SAVED, key, state) end
end

local function apply_line(line, blob)
  local verb, fields = match(line, '^(%a*)\t?(.*)')
  if verb ~= '' then apply_one(verb, fields, blob) end
end

-- The first effect of a send that has an idempotency key. Its token lets the others through, in whatever script.
function effect.first(fields, blob)
  local digest, life, token, ids, line = match(fields, '^(%x+)\t(%d+)\t(%x*)\t([^\n]*)\n(.*)')
  local own, earlier = match(ids, '^[^\t]*'), call('GET', FIRST .. digest)
  if earlier then return note_join(own, earlier) end
  apply_line(line, blob)
  call('SET', FIRST .. digest, joins and joins[own] or ids, 'PX', life)
  if token ~= '' then call('SET', ONCE .. token, '', 'PX', 7 * DAY) end
end

function effect.following(fields, blob)
  local token, is_last, line = match(fields, '^(%x+)\t(%d)\n(.*)')
  if call(is_last == '1' and 'DEL' or 'EXISTS', ONCE .. token) == 1 then apply_line(line, blob) end
end
