-- Every script starts with this file: the key map and the clock. docs/storage.md describes each key.
-- KEYS[1] is the namespace's key prefix and KEYS[2] its channel prefix. Both hold its hash tag.
local try, match, prefix, channels = redis.pcall, string.match, KEYS[1], KEYS[2]

-- Jobs. A name that ends in a colon is the start of many keys.
local META = prefix .. 'meta' -- hash: format, sequence, dead letter totals
local JOBS = prefix .. 'jobs' -- hash: delivery key -> record
local TWINS = prefix .. 'twins:' -- set for an id: its deliveries besides the one keyed by the id, withdrawn ones too
local READY = prefix .. 'ready:' -- sorted set for a queue: rank, then sequence
local HEADS = prefix .. 'heads' -- sorted set: queues that may have ready jobs, best rank first
local SCHEDULED = prefix .. 'scheduled' -- sorted set: deliveries and timers by due time
local PLACES = prefix .. 'places:' -- hash for a queue: scheduled delivery -> its sequence, and each lane's mark
local PARKED = prefix .. 'parked' -- hash: delivery key -> IN_LINE, or '' behind a barrier
local WAITING = prefix .. 'waiting' -- hash: how many jobs of each queue are not ready, by reason
local PAUSED = prefix .. 'paused' -- set: queues that no consumer claims from
local BARRIER = prefix .. 'barrier:' -- hash: position -> value, and the barrier's own fields
local REVOKED = prefix .. 'revoked' -- sorted set: id -> when its mark lapses
local STOPS = prefix .. 'stops' -- hash: running delivery that was revoked -> signal
local RECORDED = prefix .. 'recorded' -- hash: delivery -> ending that is not yet stored outside
local SAVED = prefix .. 'saved' -- hash: delivery -> the state that it resumes from
local REPLAYED = prefix .. 'replayed:' -- for an id: how many attempts came before its replay
local RUNS = prefix .. 'runs:' -- for an id: its runs that were cut short, until they are in the history
local STAGED = prefix .. 'staged:' -- list for a stage: effects that are too many for one script
local EXPORTED = prefix .. 'leaving' -- hash: ticket -> record of a job on its way to another system
local SHARED = prefix .. 'shared' -- hash: digest of calls -> the delivery that they join
local FIRST = prefix .. 'first:' -- for an idempotency key's digest: the ids that its first send made
local RESULT = prefix .. 'result:'
local PROGRESS = prefix .. 'progress:'
local DEAD = prefix .. 'dead' -- sorted set: dead letters by time of death
local LETTERS = prefix .. 'letters' -- hash: dead letter -> its reason and record
local EXPIRIES = prefix .. 'expiries' -- sorted set: dead letters by when they are trimmed, which may be never
local HIDDEN = prefix .. 'hidden:' -- a dead letter's payload, if that holds something hidden
local TRIMMED = prefix .. 'table:trimmed-letters' -- hash: cause and task -> a count
local UNLOGGED = prefix .. 'unlogged' -- the same, for those that no worker has logged yet
local FOREIGN = prefix .. 'foreign:' -- a key that had the wrong type

-- Lines and limits.
local RULES = prefix .. 'rules' -- hash: task whose jobs wait in lines -> the rule in force
local LINE = prefix .. 'line:' -- sorted set for a task, key, queue and rank: deliveries by sequence
local KEY_STATES = prefix .. 'keys:' -- hash for a task: key -> its lines, and the id that holds its order
local TURNS = prefix .. 'turns:' -- sorted set for an offer: its keys, whose turn is next first
local FRONTS = prefix .. 'fronts:' -- sorted set for an offer: its keys by the sequence of their first jobs
local OFFERS = prefix .. 'offers:' -- sorted set for a queue: task and rank, scored like READY
local LINE_SIZES = prefix .. 'lines:' -- hash for a task: queue and rank -> jobs in lines, and how many may start
local BUSIEST = prefix .. 'busiest' -- sorted set: task and key, by waiting jobs
local TIMERS = prefix .. 'timers' -- sorted set: when to look at lines again
local UNSWEPT = prefix .. 'unswept' -- hash: queue -> the score from which it may hold jobs of a newly ordered task
local PERMITS = prefix .. 'slots:' -- set for a bound's name: the deliveries that run under it
local STARTS = prefix .. 'starts:' -- sorted set for a bound's name: its recent starts

-- Workers and senders.
local WORKERS = prefix .. 'workers' -- sorted set: workers by the end of their leases
local ROSTER = prefix .. 'roster' -- hash: worker -> its queues and description
local STOPPING = prefix .. 'stopping' -- set: workers that are shutting down
local FENCED = prefix .. 'fenced:' -- for a worker: when another recovered its jobs
local WORKER_RULES = prefix .. 'tasks:' -- hash for a worker: task -> its rule there
local PROFILES = prefix .. 'profiles' -- hash: task -> the profile that was last published
local CONSUMERS = prefix .. 'crew:' -- set for a worker
local HELD = prefix .. 'held:' -- hash for a consumer: its turn, its queues and its claims
local JOURNAL = prefix .. 'journal:' -- for a consumer: its attempts that are not yet in the feeds and counts
local ORPHANS = prefix .. 'orphans' -- list: the journals of consumers that were fenced
local LANES = prefix .. 'lanes:' -- hash for a worker: its lanes' credit and limited deliveries
local SELECTION = prefix .. 'selection:' -- hash for a selection: queue that it lists -> its position
local SELECTED = prefix .. 'selected' -- hash: worker -> its selection
local WAKE = prefix .. 'wake:' -- the marker that idle consumers block on
local SENT = prefix .. 'sent:' -- a sender's last call
local ONCE = prefix .. 'once:' -- the mark of a guard
local REPLY = prefix .. 'reply:' -- list: workers' answers to one command
local FEED = prefix .. 'feed:' -- stream
local TABLE = prefix .. 'table:' -- hash

-- Ids and names hold no control characters, so these fields and members cannot clash with them.
local TURN = '\tturn' -- of HELD: the last turn and the keys that it claimed, one a line
local SERVES = '\tserves' -- of HELD: the queue names, each between tabs
local WITHDRAWN = 'w' -- after the key of a delivery that was revoked or purged, and only finalizes
local ANNEX = '+annex' -- after a barrier's name: a second barrier, which is kept and removed with it
local LEFT = '\tleft' -- of BARRIER: how many positions are still empty
local JOB = '\tjob' -- of BARRIER: the key of the parked delivery
local WHEN = '\twhen' -- of BARRIER: that delivery's delay or start
local OWN_MARKER = '\t' -- before a consumer's id, in WAKE and ONCE
local SELECTION_MARK = '\v' -- the start of a selection's name
local SELECTIONS = '\tselections' -- of RULES, which every send reads anyway: each selection's name and patterns
local REFRESHED = '\trefreshed' -- of SELECTION: when its heads were last compared with HEADS
local IN_LINE = '\t' -- in PARKED. Format 1 named a limit there
local SERVED = '\tserved' -- of LINE_SIZES: when a worker that has the task last claimed from its lines
local JOINED = '\tjoined' -- of WORKER_RULES: a number that is higher for a newer worker
local LACKS = '\tlacks\t' -- of WORKER_RULES, before a task: since when the worker lacks it, and when it looks again
local PROFILE = '\tprofile\t' -- of WORKER_RULES, before a task
local LIMIT_TIMER = '\tlimit\t' -- of SCHEDULED, before a limit of format 1
local STAGE_TIMER = '\tstage\t' -- of SCHEDULED, before a stage
local FAULT_TIMER = '\tfault\t' -- of SCHEDULED, before a subject, a tab and a reason

-- A ready score is rank * SPAN + sequence, which a double holds exactly. Lanes rank from 2.
local SPAN = 2 ^ 44
local FINALIZE = 0
local RECOVERED = 1
local LAST_RANK = 511

local BATCH = 200
local LONGEST_SLEEP = 10000
local DAY = 86400000
local MARKER_LIFE = '60000'
local SENT_LIFE = '300000'

local deferred -- scripts.py defines this function, and writes the constants above in place.

local clock = try('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local now_text = string.format('%d', now)

-- The next exchange turns this into a dead letter, one for each subject.
local function note_fault(subject, reason)
  try('ZADD', SCHEDULED, 0, FAULT_TIMER .. subject .. '\t' .. string.gsub(string.sub(reason, 1, 500), '%c', ' '))
end

-- Scripts do not roll back, so one that stopped half-way would strand jobs. Foreign data is moved out of its way.
local function call(...)
  local reply = try(...)
  if type(reply) ~= 'table' or not reply.err then return reply end
  local command, key, field = ...
  local name = string.sub(key, #prefix + 1)
  if string.find(reply.err, 'WRONGTYPE') and key == prefix .. name then
    local aside = FOREIGN .. name
    try('RENAME', key, aside)
    try('PEXPIRE', aside, 30 * DAY)
    note_fault(match(name, '^[^\t]*'), 'Foreign: ' .. key .. ' had the wrong type, and was renamed to ' .. aside)
  elseif command == 'HINCRBY' then
    try('HDEL', key, field)
    note_fault(name, 'Corrupt: the count ' .. field .. ' in ' .. key .. ' was no number, and starts again')
  end
  return redis.call(...)
end
