-- A record is one line of tab-separated fields, then the payload, which Lua never decodes.
--   due attempt losses fate deferred expires | id name queue rank kind barrier slot waits_on
-- Scripts own the fields before the bar. The producer wrote the rest.
-- include: forget
local SCRIPT_FIELDS = '^(%d+)\t(%d+)\t(%d+)\t([^\t]*)\t(%d*)\t(%d*)\t()'
local PRODUCER_FIELDS = '([^\t]+)\t[^\t]*\t([^\t]+)\t(%d%d?%d?)\t[^\t]*\t([^\t]*)\t([^\t]*)\t([^\t\n]*)\n'

-- Returns nil for a missing or corrupt record.
local function parse(record)
  local due, attempt, losses, fate, deferred, expires, rest, id, queue, rank, barrier, slot, waits_on =
    match(record or '', SCRIPT_FIELDS .. PRODUCER_FIELDS)
  return due and {
    due = due, attempt = attempt, losses = losses, fate = fate, deferred = deferred, expires = expires,
    id = id, queue = queue, rank = rank, barrier = barrier, slot = slot, waits_on = waits_on,
    record = record, rest = rest,
  }
end

local function load_job(key)
  return parse(call('HGET', JOBS, key))
end

local function save(key, job)
  local state = table.concat({job.due, job.attempt, job.losses, job.fate, job.deferred, job.expires, ''}, '\t')
  call('HSET', JOBS, key, state .. string.sub(job.record, job.rest))
end

-- A first delivery is keyed by its id. Any other gets a key of this shape.
local function new_key(id)
  return id .. '\t' .. call('HINCRBY', META, 'sequence', 1)
end

local function deliveries_of(id)
  local keys = call('SMEMBERS', TWINS .. id)
  table.insert(keys, 1, id)
  return keys
end

-- For a job that ends with no result. An empty message makes its waiters look again.
local function tell_waiters(id)
  try('PUBLISH', channels .. 'result:' .. id, '')
end
