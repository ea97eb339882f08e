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

-- Returns the last key that it looked at. With `may_stop`, that need not be the list's last.
local function search(keys, note_of, may_stop)
  for first = 1, #keys, CHUNK do
    local last = math.min(first + CHUNK - 1, #keys)
    for index, record in ipairs(call('HMGET', is_dead and prefix .. 'letters' or JOBS, unpack(keys, first, last))) do
      local key = keys[first + index - 1]
      if record then
        bytes, reply[3] = bytes + #record, reply[3] + 1
        -- A corrupt letter has its id only in its key.
        if matches(is_dead and key .. record or record) then
          if #record > LONGEST then record = match(record, is_dead and '^[^\n]*\n[^\n]*\n?' or '^[^\n]*\n?') end
          reply[#reply + 1] = {key, note_of(key), record}
        end
      end
    end
    if may_stop and (#reply - 3 >= enough or bytes > MOST_BYTES) then return keys[last] end
  end
  return keys[#keys]
end

if place == 'running' then
  for _, consumer in ipairs(call('SMEMBERS', prefix .. 'crew:' .. name)) do
    search(call('HKEYS', HELD .. consumer), function(key) return call('HGET', HELD .. consumer, key) end)
  end
elseif place == 'parked' then
  local page, keys = call('HSCAN', PARKED, mark == '' and '0' or mark, 'COUNT', BATCH), {}
  if page[1] ~= '0' then reply[1] = page[1] end
  for at = 1, #page[2], 2 do keys[#keys + 1] = page[2][at] end
  search(keys, function(key) return call('HGET', PARKED, key) end)
else
  local index, from = place == 'ready' and READY .. name or prefix .. place, 0
  local function score_of(key) return call('ZSCORE', index, key) end
  if mark ~= '' then
    -- Workers take from the front meanwhile, so a page starts after the last job seen, or where that was.
    local rank = score_of(mark) == score and call(is_dead and 'ZREVRANK' or 'ZRANK', index, mark)
    from = rank and rank + 1
      or call('ZCOUNT', index, is_dead and '(' .. score or '-inf', is_dead and '+inf' or '(' .. score)
  end
  local keys = call(is_dead and 'ZREVRANGE' or 'ZRANGE', index, from, from + PAGE - 1)
  local last = search(keys, score_of, true)
  if last and (#keys == PAGE or last ~= keys[#keys]) then reply[1], reply[2] = last, score_of(last) end
end
return reply
