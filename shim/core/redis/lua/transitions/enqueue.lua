-- Applies a producer's effects. Redis refuses the whole script when its memory is full.
-- Reply: what `apply` gives. If all applied, a line follows for each call that joined a job: its id, then that job's.
-- include: effects repeatable
local effects = take_list()

return repeatable(function()
  local answer = apply(effects)
  wake_consumers()
  if not joins or answer ~= 'applied' then return answer end
  local lines = {answer}
  for own, ids in next, joins do lines[#lines + 1] = own .. '\t' .. ids end
  return table.concat(lines, '\n')
end)
