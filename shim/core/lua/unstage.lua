-- Applies the next batch of a committed stage.
-- ARGV: stage.
-- Reply: 1 while more remain.
-- flags: allow-oom
-- include: more_effects
local more = unstage(ARGV[1])
announce()
return more and 1 or 0
