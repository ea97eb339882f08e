-- The stored deliveries of a job. The first is keyed by the job's id, and any other by the id, a tab and a number.
-- include: record delete

local function load_job(key)
  return parse_record(call('HGET', JOBS, key))
end

local function save_job(key, job)
  call('HSET', JOBS, key, format_record(job))
end

local function new_key(id)
  return id .. '\t' .. call('HINCRBY', META, 'sequence', 1)
end

-- Stores a new delivery and gives its key.
local function insert_record(id, record)
  if call('HSETNX', JOBS, id, record) == 1 then return id end
  local key = new_key(id)
  call('HSET', JOBS, key, record)
  call('SADD', TWINS .. id, key)
  return key
end

-- A job that is withdrawn finalizes under another key, so that a unique job may start afresh at once.
local function withdrawn_key(id)
  local key = new_key(id) .. WITHDRAWN
  call('SADD', TWINS .. id, key)
  return key
end

local function is_withdrawn(key)
  return string.find(key, '\t%d+' .. WITHDRAWN .. '$') ~= nil
end

local function deliveries_of(id)
  local keys = call('SMEMBERS', TWINS .. id)
  table.insert(keys, 1, id)
  return keys
end

-- Forgets how an earlier job under this id ended.
local function reset_id(id)
  call('ZREM', REVOKED, id)
  call('DEL', RESULT .. id, PROGRESS .. id, REPLAYED .. id)
end

-- A job that ends with no result publishes an empty message, which makes its waiters look again.
local function tell_waiters(id)
  try('PUBLISH', channels .. 'result:' .. id, '')
end
