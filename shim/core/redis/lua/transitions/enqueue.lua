-- Applies a producer's effects. Redis refuses the whole script when its memory is full.
-- Reply: what `apply` gives. If all applied, a line follows for each call that joined a job: its id, then that job's.
-- include: enqueue_shortcut effects repeatable
local effects = take_list()

return repeatable(function()
  local answer = apply(effects)
  wake_consumers()
  if not joins or answer ~= 'applied' then return answer end
  local lines = {answer}
  for own, ids in next, joins do lines[#lines + 1] = own .. '\t' .. ids end
  answer = table.concat(lines, '\n')
  -- The mark of a guarded send keeps the answer, for a caller whose call another process has sent.
  local guard = match(effects[1], '^once\t(.*)')
  if guard then call('SET', ONCE .. guard, answer, 'XX', 'KEEPTTL') end
  return answer
end)
