-- Removes dead letters and, for a replay, enqueues each as a new first attempt under its old id.
-- ARGV: sender, call number, 'replay' or 'discard', letters.
-- Reply: how many. A corrupt letter cannot be replayed, and stays.
-- flags: allow-oom
-- include: more_effects bury repeatable
return repeatable(function()
  local count = 0
  for at = 4, #ARGV do
    local job = ARGV[3] == 'replay' and job_of(ARGV[at])
    if ARGV[3] == 'discard' then
      count = count + discard_letter(ARGV[at])
    elseif job then
      start_afresh(job.id)
      if job.waits_on ~= '' then call('PERSIST', BARRIER .. job.waits_on) end
      make_ready(insert(job.id, now_text .. UNTRIED .. string.sub(job.record, job.rest)), job.queue, job.rank)
      count = count + remove_letter(ARGV[at])
    end
  end
  call('HINCRBY', META, 'buried', 0 - count)
  announce()
  return tostring(count)
end)
