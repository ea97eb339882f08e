-- Every script starts with this file: the key map and the clock. docs/storage.md describes each key.
-- KEYS[1] is the namespace's key prefix and KEYS[2] its channel prefix. Both hold its hash tag.
local try, match, prefix, channels = redis.pcall, string.match, KEYS[1], KEYS[2]

local META = prefix .. 'meta' -- hash: format, sequence, dead letter totals
local JOBS = prefix .. 'jobs' -- hash: delivery key -> record
local TWINS = prefix .. 'twins:' -- set for an id: its deliveries besides the one keyed by the id
local READY = prefix .. 'ready:' -- sorted set for a queue: rank, then sequence
local HEADS = prefix .. 'heads' -- sorted set: queues that may have ready jobs, best rank first
local WAKE = prefix .. 'wake:' -- the marker that idle consumers block on
local SCHEDULED = prefix .. 'scheduled' -- sorted set: deliveries and timers by due time
local PARKED = prefix .. 'parked' -- hash: delivery key -> its limit, or '' behind a barrier
local WAITING = prefix .. 'waiting' -- hash: how many jobs of each queue are not ready, by reason
local HELD = prefix .. 'held:' -- hash for a consumer: its turn, its queues and its running deliveries
local STOPS = prefix .. 'stops' -- hash: running delivery that was revoked -> signal
local RECORDED = prefix .. 'recorded' -- hash: delivery -> outcome that is not yet stored outside
local REVOKED = prefix .. 'revoked' -- sorted set: id -> when its mark lapses
local PAUSED = prefix .. 'paused' -- set: queues that no consumer claims from
local BARRIER = prefix .. 'barrier:' -- hash: slot -> value, and the barrier's own fields
local RESULT = prefix .. 'result:'

-- Ids and names hold no control characters, so these fields cannot clash with them.
local TURN = '\tturn'
local SERVES = '\tserves'
local LEFT = '\tleft'
local JOB = '\tjob'
local WHEN = '\twhen'

-- A ready score is rank * SPAN + sequence, which a double holds exactly. Lanes rank from 2.
local SPAN = 2 ^ 44
local FINALIZE = 0
local RECOVERED = 1
local LAST_RANK = 511

local BATCH = 200
local LONGEST_SLEEP = 10000
local DAY = 86400000

local deferred -- scripts.py defines it, and writes the constants above in place.

local clock = try('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
-- Lua's own conversion goes through a float format, which is slow.
local now_text = string.format('%d', now)

-- The next exchange turns this into a dead letter, one for each subject.
local function note_fault(subject, reason)
  try('ZADD', SCHEDULED, 0, '\tfault\t' .. subject .. '\t' .. string.gsub(string.sub(reason, 1, 500), '%c', ' '))
end

-- Scripts do not roll back, so one that stopped half-way would strand jobs. Foreign data is moved out of its way.
local function call(...)
  local reply = try(...)
  if type(reply) ~= 'table' or not reply.err then return reply end
  local command, key, field = ...
  local name = string.sub(key, #prefix + 1)
  if string.find(reply.err, 'WRONGTYPE') and key == prefix .. name then
    local aside = prefix .. 'foreign:' .. name
    try('RENAME', key, aside)
    try('PEXPIRE', aside, 30 * DAY)
    note_fault(match(name, '^[^\t]*'), 'Foreign: ' .. key .. ' had the wrong type, and was renamed to ' .. aside)
  elseif command == 'HINCRBY' then
    try('HDEL', key, field)
    note_fault(name, 'Corrupt: the count ' .. field .. ' in ' .. key .. ' was no number, and starts again')
  end
  return redis.call(...)
end
