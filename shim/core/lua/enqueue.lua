-- Applies a producer's effects. Redis refuses the whole script when its memory is full.
-- ARGV: sender, call number, effects.
-- Reply: 'applied', or 'skipped' if a guard stopped it.
-- include: effects repeatable
return repeatable(function()
  local applied = apply(ARGV, 3, #ARGV)
  announce()
  return applied and 'applied' or 'skipped'
end)
