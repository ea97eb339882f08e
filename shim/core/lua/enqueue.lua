-- Applies a producer's effects. Redis refuses the whole script when its memory is full.
-- ARGV: sender, call number, effects.
-- Reply: what `apply` returns.
-- include: effects repeatable
return repeatable(function()
  local answer = apply(ARGV, 3, #ARGV)
  announce()
  return answer
end)
