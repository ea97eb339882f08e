-- Reply: a `LetterState` of dead_letters.py.
-- flags: no-writes
-- include: dead_letters

-- Every worker asks this, so a key of the wrong type counts as empty until a script that writes moves it aside.
local function number(...)
  local reply = try(...)
  return type(reply) ~= 'table' and tonumber(reply or 0) or 0
end

local stored, overdue = number('ZCARD', DEAD), number('ZCOUNT', EXPIRIES, '-inf', now)
local kept, is_over = math.max(stored - overdue, 0), number('HGET', META, 'trimmable_bytes') > most_letter_bytes()
return {
  kept,
  math.max(number('HGET', META, 'buried') - kept, 0),
  math.min(number('ZCOUNT', EXPIRIES, '+inf', '+inf'), kept),
  math.max(stored - number('ZCARD', EXPIRIES), 0),
  number('HGET', META, 'overflowed'),
  (overdue > 0 or is_over) and 1 or number('EXISTS', UNLOGGED),
}
