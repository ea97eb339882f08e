-- Removes dead letters for good. Large ones may make it stop early.
-- Reply: how many it removed, a space, and how many of those given it got to.
-- flags: allow-oom
-- include: dead_letters repeatable
local letters = take_list()

return repeatable(function()
  local discarded, seen, bytes = 0, 0, 0
  while seen < #letters and bytes < STEP_BYTES do
    local was_there, size = discard_letter(letters[seen + 1])
    discarded, seen, bytes = discarded + was_there, seen + 1, bytes + size
  end
  count_letters(0 - discarded)
  set_life_of_letters()
  return discarded .. ' ' .. seen
end)
