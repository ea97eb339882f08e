-- The effects that a plain job needs neither to be sent nor to be settled.
-- include: effects place

-- '' is now, '+n' is n milliseconds from now, and anything else is a time.
local function moment(when)
  if when == '' then return now end
  local delay = match(when, '^%+(%d+)')
  return delay and now + delay or tonumber(when)
end

local function start_afresh(id)
  call('ZREM', REVOKED, id)
  call('DEL', RESULT .. id, prefix .. 'progress:' .. id)
end

local function insert(id, record)
  if call('HSETNX', JOBS, id, record) == 1 then return id end
  local key = new_key(id)
  call('HSET', JOBS, key, record)
  call('SADD', TWINS .. id, key)
  return key
end

local function open_barrier(barrier)
  local parked = call('HMGET', BARRIER .. barrier, JOB, WHEN)
  local key = parked[1]
  if not key then return end
  call('HDEL', BARRIER .. barrier, JOB, WHEN)
  call('HDEL', PARKED, key)
  local job = load_job(key)
  -- A corrupt job is set aside when it falls due.
  if not job then return call('ZADD', SCHEDULED, now, key) end
  tally('blocked', job.queue, -1)
  if job.fate ~= '' then return make_ready(key, job.queue, FINALIZE) end
  job.due = math.max(now, moment(parked[2]))
  save(key, job)
  place(key, job.queue, job.rank, job.due)
end

local function arrive(barrier, slot, value)
  local key = BARRIER .. barrier
  if call('HEXISTS', key, LEFT) == 0 or call('HSETNX', key, slot, value) == 0 then return end
  if call('HINCRBY', key, LEFT, -1) == 0 then open_barrier(barrier) end
end

-- The general case of `put`.
function effect.place(fields, blob, id, queue, rank)
  local mode, when, expires, waits_on = match(fields, '^([^\t]*)\t?([^\t]*)\t?([^\t]*)\t?(.*)')
  if mode == 'unique' and call('HEXISTS', JOBS, id) == 1 then return end
  if mode ~= '' then start_afresh(id) end
  local fate, due = is_revoked(id) and 'aborted' or '', math.max(now, moment(when))
  expires = expires ~= '' and moment(expires) or ''
  local key = insert(id, due .. '\t1\t0\t' .. fate .. '\t\t' .. expires .. '\t' .. blob)
  if waits_on ~= '' and tonumber(call('HGET', BARRIER .. waits_on, LEFT) or 0) > 0 then
    call('HSET', BARRIER .. waits_on, JOB, key, WHEN, when)
    call('HSET', PARKED, key, '')
    tally('blocked', queue, 1)
  elseif fate ~= '' then
    make_ready(key, queue, FINALIZE)
  else
    place(key, queue, rank, due)
  end
end

function effect.record(key, outcome)
  call('HSET', RECORDED, key, outcome)
end

function effect.open(barrier, size)
  call('HSET', BARRIER .. barrier, LEFT, size)
end

function effect.grow(barrier, more)
  if tonumber(call('HGET', BARRIER .. barrier, LEFT) or 0) > 0 then call('HINCRBY', BARRIER .. barrier, LEFT, more) end
end

function effect.arrive(fields, value)
  local barrier, slot = match(fields, '^([^\t]*)\t(.*)')
  arrive(barrier, slot, value)
end

function effect.hurry(barrier)
  if call('HEXISTS', BARRIER .. barrier, WHEN) == 1 then call('HSET', BARRIER .. barrier, WHEN, '') end
end

function effect.close(barrier)
  call('UNLINK', BARRIER .. barrier)
end

function effect.append(fields, entry)
  local limit, ttl, name = match(fields, '^(%d+)\t(%d+)\t(.*)')
  local feed = prefix .. 'feed:' .. name
  call('XADD', feed, '*', 'entry', entry)
  call('PEXPIRE', feed, ttl)
  local trimmed = call('XTRIM', feed, 'MAXLEN', '~', limit)
  if trimmed > 0 then effect.count(30 * DAY .. '\ttrimmed\t' .. name, trimmed) end
end

function effect.report(id, progress)
  write(prefix .. 'progress:' .. id, progress, DAY, channels .. 'progress:' .. id, '')
  effect.append('10000\t' .. DAY .. '\tprogress', progress)
end

function effect.count(fields, amount)
  local ttl, name, field = match(fields, '^(%d+)\t([^\t]*)\t(.*)')
  call('HINCRBY', prefix .. 'table:' .. name, field, amount)
  call('PEXPIRE', prefix .. 'table:' .. name, ttl)
end

-- From here on the staged effects will be applied, by their sender or else by any worker's exchange.
function effect.commit(stage)
  call('PERSIST', prefix .. 'staged:' .. stage)
  call('ZADD', SCHEDULED, now, '\tstage\t' .. stage)
end

-- The guards return false to skip the effects after them.
function effect.staged(stage, size)
  return call('LLEN', prefix .. 'staged:' .. stage) == tonumber(size)
end

function effect.once(digest, ttl)
  return call('SET', prefix .. 'once:' .. digest, '', 'NX', 'PX', ttl) and true
end

function effect.swap(fields, new)
  local name, field, expected = match(fields, '^([^\t]*)\t([^\t]*)\t(.*)')
  if (call('HGET', prefix .. 'table:' .. name, field) or '') ~= expected then return false end
  call('HSET', prefix .. 'table:' .. name, field, new)
end

-- Applies the next batch of committed effects. True while more remain.
local function unstage(stage)
  local key = prefix .. 'staged:' .. stage
  local list = call('LPOP', key, 2 * BATCH) or {}
  local more = call('EXISTS', key) == 1
  if not more then call('ZREM', SCHEDULED, '\tstage\t' .. stage) end
  apply(list, 1, #list)
  return more
end
