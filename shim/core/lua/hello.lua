-- Stamps a new namespace with this release's format.
-- ARGV: format.
-- Reply: the stored format.
-- flags: allow-oom
call('HSETNX', META, 'format', ARGV[1])
return call('HGET', META, 'format')
