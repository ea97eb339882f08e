-- Removes dead letters, and enqueues each as its next attempt under its old id. Large ones may make it stop early.
-- A letter stays if it is corrupt, or if its payload or its own time has run out.
-- If asked, it exports the jobs for another system instead, as export_jobs would.
-- Reply: how many it enqueued, a space, and how many of those given it got to.
-- flags: allow-oom
-- include: place dead_letters repeatable
local letters = take_list()
local exports = take() == 'export'

return repeatable(function()
  local replayed, seen, bytes = 0, 0, 0
  while seen < #letters and bytes < STEP_BYTES do
    local letter = letters[seen + 1]
    local entry = call('HGET', LETTERS, letter) or ''
    local whole = with_payload(letter, entry)
    local job = job_of_entry(whole)
    if job and not parse_stub(whole) and (expiry_of(letter) or math.huge) > now then
      reset_id(job.id)
      keep_barrier(job)
      local earlier = job.attempt
      job.due, job.attempt, job.losses, job.fate, job.deferred, job.expires = now_text, earlier + 1, 0, '', '', ''
      local record = format_record(job)
      if exports and job.barrier == '' then
        call('HSET', EXPORTED, now .. '-' .. call('HINCRBY', META, 'sequence', 1), record)
      else
        call('SET', REPLAYED .. job.id, earlier, 'PX', 365 * DAY)
        make_available(insert_record(job.id, record), parse_record(record))
      end
      replayed = replayed + remove_letter(letter, entry)
    end
    seen, bytes = seen + 1, bytes + #whole
  end
  count_letters(0 - replayed)
  set_life_of_letters()
  wake_consumers()
  return replayed .. ' ' .. seen
end)
