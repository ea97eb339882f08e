-- Searches one page of the dead letters, newest first. A page starts after a mark and its score, which are '' at first.
-- Reply: the next page's mark ('' at the end) and score, how many letters were looked at, and {letter, time of death,
--        entry, expiry} for each match. An entry that is longer than `longest` comes without its payload.
-- flags: no-writes
-- include: arguments filter letter_entries
local mark, score, enough, longest = take(), take(), tonumber(take()), tonumber(take())
local all_of, any_of = take_list(), take_list()
local PAGE = 500
local MOST_BYTES = 2 ^ 21

local from = 0
if mark ~= '' then
  -- Letters come and go meanwhile, so a page starts after the last one seen, or where that was.
  local rank = call('ZSCORE', DEAD, mark) == score and call('ZREVRANK', DEAD, mark)
  from = rank and rank + 1 or call('ZCOUNT', DEAD, '(' .. score, '+inf')
end
local page, matches, bytes = call('ZREVRANGE', DEAD, from, from + PAGE - 1, 'WITHSCORES'), {}, 0
for at = 1, #page, 2 do
  local letter, died = page[at], page[at + 1]
  local entry = with_payload(letter, call('HGET', LETTERS, letter) or '')
  bytes = bytes + #entry
  -- A corrupt letter has its id only in its key.
  if entry ~= '' and passes(letter .. entry, all_of, any_of) and (expiry_of(letter) or math.huge) > now then
    if #entry > longest then entry = match(entry, '^[^\n]*\n[^\n]*\n?') end
    matches[#matches + 1] = {letter, died, entry, call('ZSCORE', EXPIRIES, letter)}
  end
  if #matches >= enough or bytes > MOST_BYTES or at + 1 == 2 * PAGE then return {letter, died, (at + 1) / 2, matches} end
end
return {'', '', #page / 2, matches}
