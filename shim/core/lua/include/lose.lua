-- Puts back deliveries that ended without an outcome. Lua holds no recovery policy: it notes the fate,
-- and the next worker, which knows the task, decides whether the job runs again or only finalizes.
-- include: limits
local is_settled = {aborted = true, terminated = true, timeout = true, expired = true}

local function lose(key, fate, claim)
  local job, signal = load_or_bury(key), call('HGET', STOPS, key)
  call('HDEL', STOPS, key)
  if not job then return end
  if match(fate, '^lost') or match(fate, '^crashed') then job.losses = job.losses + 1 end
  -- Claimed too late, its body never ran and must not now.
  local started = tonumber(match(claim, '^%d+') or 0)
  if job.fate == '' and job.expires ~= '' and tonumber(job.expires) <= started then job.fate = 'expired' end
  if call('HEXISTS', RECORDED, key) == 1 then
    job.fate = 'recorded'
  elseif not is_settled[match(job.fate, '^%a*')] then
    job.fate = signal == '' and 'aborted' or signal and 'terminated:' .. signal or fate
  end
  save(key, job)
  make_ready(key, job.queue, RECOVERED)
end

-- Deleting the consumer's hash is the fence: its late outcomes find no turn.
local function dismiss(consumer, fate)
  local held, lost = call('HGETALL', HELD .. consumer), 0
  call('DEL', HELD .. consumer)
  for at = 1, #held, 2 do
    if held[at] == SERVES then
      -- It may have taken a marker that it will never act on.
      for queue in string.gmatch(held[at + 1], '([^\t]+)\t') do
        if call('EXISTS', READY .. queue, SCHEDULED) > 0 then ring(queue) end
      end
      ring('\t' .. consumer)
    elseif held[at] ~= TURN then
      free_slot(held[at], held[at + 1])
      lose(held[at], fate, held[at + 1])
      lost = lost + 1
    end
  end
  return lost
end

local function dismiss_worker(worker, fate)
  local lost = 0
  for _, consumer in ipairs(call('SMEMBERS', prefix .. 'crew:' .. worker)) do
    lost = lost + dismiss(consumer, fate)
  end
  call('DEL', prefix .. 'crew:' .. worker, prefix .. 'lanes:' .. worker)
  call('ZREM', prefix .. 'workers', worker)
  call('HDEL', prefix .. 'roster', worker)
  return lost
end
