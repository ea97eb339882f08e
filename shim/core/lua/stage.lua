-- Stores one chunk of a set of effects that is too large for a script. Unless committed, the set expires.
-- ARGV: stage, how many values precede this chunk, effects.
-- Reply: how many values the stage holds.
-- flags: allow-oom
local key = prefix .. 'staged:' .. ARGV[1]
if call('LLEN', key) == tonumber(ARGV[2]) then call('RPUSH', key, unpack(ARGV, 3)) end
call('PEXPIRE', key, DAY)
return call('LLEN', key)
