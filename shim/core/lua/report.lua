-- Applies a running job's effects, such as its progress, unless the job has ended or moved.
-- ARGV: sender, call number, consumer, key, the turn that claimed it, effects.
-- Reply: 'applied' or 'fenced'.
-- flags: allow-oom
-- include: effects repeatable
return repeatable(function()
  if match(call('HGET', HELD .. ARGV[3], ARGV[4]) or '', '^%d+\t(%d+)') ~= ARGV[5] then return 'fenced' end
  apply(ARGV, 6, #ARGV)
  announce()
  return 'applied'
end)
