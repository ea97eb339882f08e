-- Effects are the writes that producers and outcomes ask for. Each is a line and a blob; effects.py builds them.
-- include: ready record writes
-- defer: put once barriers tables staging
local effect, any_revoked = {}, nil
local joins -- For each call that became part of another job: its own id -> that job's ids.

local function is_revoked(id)
  if any_revoked == nil then
    -- Usually neither key exists, which one command can tell.
    local found = call('EXISTS', REVOKED, RULES)
    any_revoked = found > 0 and call('EXISTS', REVOKED) == 1
    if found == 0 and any_rules == nil then any_rules = false end
  end
  return any_revoked and tonumber(call('ZSCORE', REVOKED, id) or 0) > now
end

-- The effects of a plain job are here. The deferred files add the others to `effect`.
local function apply_one(verb, fields, blob)
  if verb == 'put' then
    local record, id, queue, rank, name, line_key = new_record(blob)
    local is_plain = fields == '' and line_key == '' and not is_revoked(id) and not has_rule(name)
    if is_plain and call('HSETNX', JOBS, id, record) == 1 then
      make_ready(id, queue, rank)
    else
      deferred().put(parse_record(record), fields)
    end
  elseif is_write(verb) then
    apply_write(verb, fields, blob)
  else
    deferred()
    return effect[verb](fields, blob)
  end
end

-- Gives 'applied', 'skipped' if a guard said no, or why Redis refused an effect, as an ACL may. The others still apply.
local function apply(effects)
  local answer = 'applied'
  for at = 1, #effects, 2 do
    local line, blob = effects[at], effects[at + 1]
    local verb, fields = match(line, '^(%a*)\t?(.*)')
    local ok, reply = pcall(apply_one, verb, fields, blob)
    if not ok then
      answer = note_refusal(verb, line, reply)
    elseif reply == false then
      return 'skipped'
    end
  end
  return answer
end
