-- Reply: a `LetterState` of dead_letters.py.
-- flags: no-writes
-- include: dead_letters
local function number(field) return tonumber(call('HGET', META, field) or 0) or 0 end

local stored, overdue = call('ZCARD', DEAD), call('ZCOUNT', EXPIRIES, '-inf', now)
local kept, classified = math.max(stored - overdue, 0), call('ZCARD', EXPIRIES)
local is_over = number('trimmable_bytes') > most_letter_bytes()
return {
  kept,
  math.max(number('buried') - kept, 0),
  math.min(call('ZCOUNT', EXPIRIES, '+inf', '+inf'), kept),
  math.max(stored - classified, 0),
  number('overflowed'),
  (overdue > 0 or is_over) and 1 or call('EXISTS', UNLOGGED),
}
