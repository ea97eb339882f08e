-- Stops or restarts claiming from a queue.
-- ARGV: queue, '1' to pause or '0' to resume.
-- flags: allow-oom
-- include: place
call(ARGV[2] == '1' and 'SADD' or 'SREM', PAUSED, ARGV[1])
ring(ARGV[1])
return 1
