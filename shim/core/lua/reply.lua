-- Leaves a worker's answer for whoever asked.
-- ARGV: token, answer.
-- flags: allow-oom
call('RPUSH', prefix .. 'reply:' .. ARGV[1], ARGV[2])
call('PEXPIRE', prefix .. 'reply:' .. ARGV[1], '60000')
return 1
