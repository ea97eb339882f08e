-- Searches one page of the jobs in one place.
-- ARGV: 'ready', 'scheduled', 'parked', 'running' or 'dead', the queue or worker, the page's mark and score
--       ('' at first), how many matches are enough, needles.
-- Reply: the next page's mark ('' at the end) and score, how many were looked at,
--        then {key, note, record} for each match. A long record comes without its payload.
-- flags: no-writes
-- include: needles
local place, name, mark, score, enough = ARGV[1], ARGV[2], ARGV[3], ARGV[4], tonumber(ARGV[5])
local matches, is_dead = matcher(6), place == 'dead'
local PAGE, CHUNK, MOST_BYTES, LONGEST = 500, 50, 2 ^ 21, 16384
local reply, bytes = {'', '', 0}, 0

-- `list` alternates keys and their notes.
local function search(list, first, last)
  local keys = {}
  for at = first, last, 2 do keys[#keys + 1] = list[at] end
  for index, record in ipairs(call('HMGET', is_dead and prefix .. 'letters' or JOBS, unpack(keys))) do
    if record then
      bytes, reply[3] = bytes + #record, reply[3] + 1
      -- A corrupt letter has its id only in its key.
      if matches(is_dead and keys[index] .. record or record) then
        if #record > LONGEST then record = match(record, is_dead and '^[^\n]*\n[^\n]*\n?' or '^[^\n]*\n?') end
        reply[#reply + 1] = {keys[index], list[first + 2 * index - 1], record}
      end
    end
  end
end

local function search_all(list)
  for at = 1, #list, 2 * CHUNK do search(list, at, math.min(at + 2 * CHUNK - 1, #list)) end
end

if place == 'running' then
  for _, consumer in ipairs(call('SMEMBERS', prefix .. 'crew:' .. name)) do
    search_all(call('HGETALL', HELD .. consumer))
  end
elseif place == 'parked' then
  local page = call('HSCAN', PARKED, mark == '' and '0' or mark, 'COUNT', BATCH)
  if page[1] ~= '0' then reply[1] = page[1] end
  search_all(page[2])
else
  local index, from = place == 'ready' and READY .. name or prefix .. place, 0
  if mark ~= '' then
    -- Workers take from the front meanwhile, so a page starts after the last job seen, or where that was.
    local rank = call('ZSCORE', index, mark) == score and call(is_dead and 'ZREVRANK' or 'ZRANK', index, mark)
    from = rank and rank + 1
      or call('ZCOUNT', index, is_dead and '(' .. score or '-inf', is_dead and '+inf' or '(' .. score)
  end
  local list = call(is_dead and 'ZREVRANGE' or 'ZRANGE', index, from, from + PAGE - 1, 'WITHSCORES')
  for at = 1, #list, 2 * CHUNK do
    local last = math.min(at + 2 * CHUNK - 1, #list)
    search(list, at, last)
    reply[1], reply[2] = list[last - 1], list[last]
    if #reply - 3 >= enough or bytes > MOST_BYTES then break end
  end
end
return reply
