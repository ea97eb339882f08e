-- Gives an expiry to letters that have none, as the first release stored them. Each has a life, or '' for no end.
-- flags: allow-oom
-- include: arguments dead_letters
local letters, lives = take_list(), take_list()
for index, letter in ipairs(letters) do
  local died, entry = call('ZSCORE', DEAD, letter), call('HGET', LETTERS, letter) or ''
  if died and not call('ZSCORE', EXPIRIES, letter) then
    local life = tonumber(lives[index])
    set_expiry(letter, entry, life and died + life)
    if not life then keep_barrier(job_of_entry(entry)) end
  end
end
set_life_of_letters()
