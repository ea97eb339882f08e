-- Stops or restarts claiming from a queue.
-- flags: allow-oom
-- include: ready
local queue, paused = unpack(ARGV)
call(paused == '1' and 'SADD' or 'SREM', PAUSED, queue)
-- A selection drops a paused queue from its heads.
local head = call('ZSCORE', HEADS, queue)
if head then promise_rank(queue, rank_of(head)) end
wake_queue(queue)
