-- Changes fields of tables, if some others hold what is expected. Each list has a table, a field and a value
-- for each entry, and '' stands for no field.
-- Reply: 'applied' or 'skipped'.
-- flags: allow-oom
-- include: repeatable
local expected = take_list()
local changes = {}
for at = 1, tonumber(take()) do changes[at] = take() end

return repeatable(function()
  for at = 1, #expected, 3 do
    if (call('HGET', TABLE .. expected[at], expected[at + 1]) or '') ~= expected[at + 2] then return 'skipped' end
  end
  for at = 1, #changes, 3 do
    local key, field, value = TABLE .. changes[at], changes[at + 1], changes[at + 2]
    if value == '' then call('HDEL', key, field) else call('HSET', key, field, value) end
  end
  return 'applied'
end)
