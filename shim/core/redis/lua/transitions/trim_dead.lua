-- Trims a batch of the dead letters that are past their age or the total size.
-- Reply: a line of `COUNT CAUSE<TAB>TASK` for all that was trimmed, here or as letters arrived, since the last call.
-- flags: allow-oom
-- include: dead_letters repeatable
return repeatable(function()
  trim_letters(0)
  set_life_of_letters()
  local counts, lines = call('HGETALL', UNLOGGED), {}
  call('DEL', UNLOGGED)
  for at = 1, #counts, 2 do lines[#lines + 1] = counts[at + 1] .. ' ' .. counts[at] end
  return table.concat(lines, '\n')
end)
