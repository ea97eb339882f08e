-- Reads tables together with the journals that have not yet been added to them, so that no attempt counts twice.
-- Reply: each table's fields, and the journals.
-- flags: no-writes
local tables, journals = {}, call('LRANGE', ORPHANS, 0, -1)
for index, name in ipairs(ARGV) do tables[index] = call('HGETALL', TABLE .. name) end
for _, worker in ipairs(call('ZRANGE', WORKERS, 0, -1)) do
  for _, consumer in ipairs(call('SMEMBERS', CONSUMERS .. worker)) do
    journals[#journals + 1] = call('GET', JOURNAL .. consumer) or nil
  end
end
return {tables, journals}
