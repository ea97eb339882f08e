-- include: more_effects limits

-- Makes a batch of due jobs ready and fires due timers.
local function promote()
  local unstaged = false
  for _, key in ipairs(call('ZRANGEBYSCORE', SCHEDULED, '-inf', now, 'LIMIT', 0, BATCH)) do
    local timer, subject = match(key, '^\t(%a+)\t(.*)')
    if timer == 'limit' and match(subject, '^%d+ %d+ %d+ ') then
      advance_line(subject)
    elseif timer == 'stage' then
      if not unstaged and unstage(subject) then call('ZADD', SCHEDULED, now, key) end
      unstaged = true
    elseif timer == 'fault' then
      call('ZREM', SCHEDULED, key)
      add_letter(match(subject, '^[^\t]*') .. '\tfault', match(subject, '[^\t]*$') .. '\n')
    else
      call('ZREM', SCHEDULED, key)
      local job = load_or_bury(key)
      if job then
        tally('scheduled', job.queue, -1)
        make_ready(key, job.queue, job.rank)
      end
    end
  end
end
