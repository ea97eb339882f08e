-- A task's rule has three bounds: for each key, for the whole task, and for each worker. `Rule` in rule.py writes it.
-- A bound's concurrency or starts of 0 is no limit. Its permits and recent starts are kept under a name.
local UNBOUNDED = 2 ^ 40
local NO_LIMITS = '0 0 0 0 0 0 0 0 0 0'

local function parse_rule(text)
  local numbers = string.gmatch((text or '') .. ' ' .. NO_LIMITS, '%d+')
  local function number() return tonumber(numbers()) end
  local rule = {
    each = {concurrency = number(), starts = number(), per = number()},
    total = {concurrency = number(), starts = number(), per = number()},
    own = {concurrency = 0, starts = number(), per = number()},
    is_keyed = number() == 1,
    is_ordered = number() == 1,
  }
  if rule.is_ordered then rule.each.concurrency = 1 end
  return rule
end

-- Gives how many more jobs may start now. If that is none because of the rate, it also gives when one may.
local function room_under(bound, name)
  local room = UNBOUNDED
  if bound.concurrency > 0 then room = math.max(bound.concurrency - call('SCARD', PERMITS .. name), 0) end
  if bound.starts == 0 or room == 0 then return room end
  local log = STARTS .. name
  local unused = bound.starts - call('ZCOUNT', log, string.format('(%d', now - bound.per), '+inf')
  if unused > 0 then return math.min(room, unused) end
  return 0, call('ZRANGE', log, 0 - bound.starts, 0 - bound.starts, 'WITHSCORES')[2] + bound.per
end

local function take_permit(bound, name, key)
  if bound.concurrency > 0 then call('SADD', PERMITS .. name, key) end
end

local function count_start(bound, name)
  if bound.starts == 0 then return end
  local log = STARTS .. name
  call('ZREMRANGEBYSCORE', log, '-inf', now - bound.per)
  call('ZADD', log, now_text, call('HINCRBY', META, 'sequence', '1'))
  call('PEXPIRE', log, bound.per)
end
