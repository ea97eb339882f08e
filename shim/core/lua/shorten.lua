-- Lets the marks of `Once` guards lapse sooner.
-- ARGV: their remaining life in ms, then their digests.
-- flags: allow-oom
for at = 2, #ARGV do call('PEXPIRE', prefix .. 'once:' .. ARGV[at], ARGV[1]) end
return 1
