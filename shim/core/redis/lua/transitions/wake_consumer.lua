-- Ends one consumer's sleep, and passes on any marker of the given queues that it took and cannot act on.
-- flags: allow-oom
-- include: ready
local consumer = unpack(ARGV)
wake(OWN_MARKER .. consumer)
for at = 2, #ARGV do
  if call('EXISTS', READY .. ARGV[at], OFFERS .. ARGV[at]) > 0 then wake(ARGV[at]) end
end
