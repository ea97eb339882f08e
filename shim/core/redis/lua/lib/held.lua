-- A claim is a delivery's value in HELD: when it started, the turn that claimed it and, under a rule, its admission.
local function format_claim(started, turn, admission)
  return started .. '\t' .. turn .. (admission and '\t' .. admission or '')
end

-- A missing or corrupt claim has no start or turn.
local function parse_claim(text, consumer)
  local started, turn, admission = match(text or '', '^(%d+)\t(%d+)\t?(.*)')
  return {consumer = consumer, started = started, turn = turn, admission = admission ~= '' and admission or nil}
end

local function has_admission(text)
  return string.find(text, '^%d+\t%d+\t') ~= nil
end

-- An admission has the job's sequence in its line, a spare 0, 1 if it may not start, and its task and any key.
-- Format 1 also stored three numbers and a task's name here, so such a claim gives its permit back as well.
local function format_admission(sequence, may_start, name)
  return string.format(may_start and '%d 0 0 ' or '%d 0 1 ', sequence) .. name
end

local function must_wait(admission)
  return string.find(admission, '^%d+ 0 1 ') ~= nil
end

-- Gives the sequence, the task and the key, or nothing for a claim without an admission.
local function parse_admission(text)
  local sequence, name, line_key = match(text or '', '^(%d+) %d+ %d+ ([^\t]*)\t?(.*)')
  return tonumber(sequence or ''), name, line_key
end
