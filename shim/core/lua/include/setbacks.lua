-- The outcomes other than finishing.
-- include: lose

local function postpone(key, verb, delay, claimed)
  if call('HEXISTS', STOPS, key) == 1 then return lose(key, 'aborted', claimed) end
  local job = load_or_bury(key)
  if not job then return end
  if verb == 'unclaim' then return make_ready(key, job.queue, RECOVERED) end
  job.due = now + delay
  if verb == 'defer' then
    if job.deferred == '' then job.deferred = now end
  else
    job.fate, job.deferred = '', ''
    call('HDEL', RECORDED, key)
    if verb == 'retry' then job.attempt = job.attempt + 1 end
  end
  save(key, job)
  place(key, job.queue, job.rank, job.due)
end

local function set_back(key, verb, claimed)
  local action, detail = match(verb, '^(%a+)\t(.*)')
  if action == 'bury' then
    bury(key, detail)
  elseif action == 'lose' then
    lose(key, detail, claimed)
  else
    postpone(key, action, detail, claimed)
  end
end
