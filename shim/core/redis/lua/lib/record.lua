-- The layout of a record, which no other file knows: one line of tab-separated fields, then the payload.
-- Scripts own the state at its start. The producer wrote the head and the payload, which Lua never decodes.
local STATE = '^(%d+)\t(%d+)\t(%d+)\t([^\t]*)\t(%d*)\t(%d*)\t()'
local HEAD = '^([^\t]+)\t([^\t]*)\t([^\t]+)\t(%d%d?%d?)\t([^\t]*)\t([^\t]*)\t([^\t]*)\t([^\t\n]*)\t?([^\n]*)\n'
local NAME = '^%d+\t%d+\t%d+\t[^\t]*\t%d*\t%d*\t[^\t]+\t([^\t]*)' -- the task of a record
local UNTRIED = '\t1\t0\t\t\t\t' -- the state of a first attempt, after its due time

-- Gives the record of a first attempt that is due now, and what is needed to queue it.
-- A plain job is never parsed into a table, which saves a fifth of Redis's time for a bulk enqueue.
local function new_record(head_and_payload)
  local id, name, queue, rank, _, _, _, _, line_key = match(head_and_payload, HEAD)
  return now_text .. UNTRIED .. head_and_payload, id, queue, rank, name, line_key
end

-- These three read a little of a record, at a fraction of the cost of parsing it.
local function name_of(record)
  return match(record, NAME) or ''
end

local function name_and_queue_at(text, record_at)
  local name, queue = match(text, '^%d+\t%d+\t%d+\t[^\t]*\t%d*\t%d*\t[^\t]+\t([^\t]*)\t([^\t]+)', record_at)
  return name or '', queue or ''
end

local function times_of(record)
  local due, _, _, _, _, expires = match(record or '', STATE)
  return tonumber(due or ''), tonumber(expires or '')
end

-- Gives nil for a missing or corrupt record.
local function parse_record(record)
  local due, attempt, losses, fate, deferred, expires, head_at = match(record or '', STATE)
  if not due then return nil end
  local id, name, queue, rank, kind, barrier, position, waits_on, line_key = match(record, HEAD, head_at)
  return id and {
    due = due, attempt = attempt, losses = losses, fate = fate, deferred = deferred, expires = expires,
    id = id, name = name, queue = queue, rank = rank, kind = kind,
    barrier = barrier, position = position, waits_on = waits_on, line_key = line_key,
    record = record, head_at = head_at,
  }
end

local function format_record(job)
  return job.due .. '\t' .. job.attempt .. '\t' .. job.losses .. '\t' .. job.fate .. '\t' .. job.deferred .. '\t'
    .. job.expires .. '\t' .. string.sub(job.record, job.head_at)
end

-- The id is the first field of the head.
local function set_id(job, id)
  job.record = string.sub(job.record, 1, job.head_at - 1) .. id .. string.sub(job.record, job.head_at + #job.id)
  job.id = id
end

-- Gives a bare job its key, which is the last field of the head.
local function set_line_key(job, line_key)
  local line_end = string.find(job.record, '\n', 1, true)
  job.record = string.sub(job.record, 1, line_end - 1) .. '\t' .. line_key .. string.sub(job.record, line_end)
  job.line_key = line_key
end
