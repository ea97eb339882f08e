-- Searches one page of the jobs in one place: 'ready' in a queue, 'recovered' at its front, 'scheduled',
-- 'parked', or 'running' on a worker.
-- A page starts after a mark and its score, which are '' at first.
-- Reply: the next page's mark ('' at the end) and score, how many jobs were looked at, and {key, note, record} for
--        each match. The note is a running job's start, a parked job's limit, or else the job's score.
--        A record that is longer than `longest` comes without its payload.
-- flags: no-writes
-- include: arguments filter held
local place, name, mark, score, enough = take(), take(), take(), take(), tonumber(take())
local longest, all_of, any_of = tonumber(take()), take_list(), take_list()
local PAGE, CHUNK, MOST_BYTES = 500, 50, 2 ^ 21
local next_mark, next_score, looked_at, matches, bytes = '', '', 0, {}, 0

-- Gives the last key that it looked at. With `may_stop`, that need not be the list's last.
local function search(keys, note_of, may_stop)
  for first = 1, #keys, CHUNK do
    local chunk = {unpack(keys, first, math.min(first + CHUNK - 1, #keys))}
    for index, record in ipairs(call('HMGET', JOBS, unpack(chunk))) do
      local key = chunk[index]
      if record then
        bytes, looked_at = bytes + #record, looked_at + 1
        if passes(record, all_of, any_of) then
          if #record > longest then record = match(record, '^[^\n]*\n?') end
          matches[#matches + 1] = {key, note_of(key), record}
        end
      end
    end
    if may_stop and (#matches >= enough or bytes > MOST_BYTES) then return chunk[#chunk] end
  end
  return keys[#keys]
end

if place == 'running' then
  for _, consumer in ipairs(call('SMEMBERS', CONSUMERS .. name)) do
    local held = HELD .. consumer
    search(call('HKEYS', held), function(key) return parse_claim(call('HGET', held, key)).started or now end)
  end
elseif place == 'parked' then
  local next_cursor, page = unpack(call('HSCAN', PARKED, mark == '' and '0' or mark, 'COUNT', BATCH))
  if next_cursor ~= '0' then next_mark = next_cursor end
  local keys = {}
  for at = 1, #page, 2 do keys[#keys + 1] = page[at] end
  search(keys, function(key) return call('HGET', PARKED, key) end)
else
  local index, from = ({ready = READY .. name, recovered = READY .. name, scheduled = SCHEDULED})[place], 0
  local function score_of(key) return call('ZSCORE', index, key) end
  if mark ~= '' then
    -- Workers take from the front meanwhile, so a page starts after the last job seen, or where that was.
    local rank = score_of(mark) == score and call('ZRANK', index, mark)
    from = rank and rank + 1 or call('ZCOUNT', index, '-inf', '(' .. score)
  end
  local keys = call('ZRANGE', index, from, from + PAGE - 1)
  if place == 'recovered' then
    local left = call('ZCOUNT', index, '-inf', string.format('(%d', (RECOVERED + 1) * SPAN)) - from
    keys = {unpack(keys, 1, math.min(left, #keys))}
  end
  local last = search(keys, score_of, true)
  if last and (#keys == PAGE or last ~= keys[#keys]) then next_mark, next_score = last, score_of(last) end
end
return {next_mark, next_score, looked_at, matches}
