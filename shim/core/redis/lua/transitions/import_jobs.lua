-- Enqueues jobs from another system. Each is two effects, of which one is a guard for that job alone.
-- Reply: a character for each job: 1 if both effects applied, 0 if the guard said no, and ! if Redis refused one.
-- include: effects repeatable
local effects = take_list()

return repeatable(function()
  local answers = {}
  for at = 1, #effects, 4 do
    local answer = apply({effects[at], effects[at + 1], effects[at + 2], effects[at + 3]})
    answers[#answers + 1] = answer == 'applied' and '1' or answer == 'skipped' and '0' or '!'
  end
  wake_consumers()
  return table.concat(answers)
end)
