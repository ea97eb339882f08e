-- Fences one consumer, or a whole worker, and puts back its running jobs with a fate.
-- ARGV: worker, consumer ('' for the whole worker), fate.
-- Reply: how many jobs were put back.
-- flags: allow-oom
-- include: lose
local worker, consumer, fate = ARGV[1], ARGV[2], ARGV[3]
call('SREM', prefix .. 'crew:' .. worker, consumer)
local lost = consumer == '' and dismiss_worker(worker, fate) or dismiss(consumer, fate)
announce()
return lost
