-- Looks through one page of the dead letters' keys, newest first, for a job's id. No letter is read, so a page is long.
-- Reply: the time of death of the id's newest letter or '', and that of the page's last letter, or '' at the end.
-- flags: no-writes
local id, latest = unpack(ARGV)
local PAGE, start, find = 20000, id .. '\t', string.find
local letters = call('ZREVRANGEBYSCORE', DEAD, latest, '-inf', 'LIMIT', 0, PAGE)
for _, letter in ipairs(letters) do
  if find(letter, start, 1, true) == 1 then return {call('ZSCORE', DEAD, letter), ''} end
end
return {'', #letters == PAGE and call('ZSCORE', DEAD, letters[PAGE]) or ''}
