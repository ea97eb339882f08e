-- Effects are the writes that producers and outcomes ask for. Each is a line and a blob; effects.py builds them.
-- include: ready record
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

-- Whether a key holds a JSON object with this `field=text`.
local function holds(key, wanted)
  local field, text = match(wanted, '^(.-)=(.*)')
  local stored = try('GET', key)
  if not field or type(stored) ~= 'string' then return false end
  -- Python writes lone surrogates, which cjson refuses, so all surrogates become other characters.
  local ok, object = pcall(cjson.decode, (string.gsub(stored, '\\u[dD]', '\\u0')))
  return ok and type(object) == 'table' and object[field] == text
end

-- Sets a key and publishes its value, unless it `holds` what `keep` names.
local function write(key, value, ttl, channel, keep)
  local stored = keep ~= '' and ttl ~= '' and ttl ~= '0' and call('SET', key, value, 'NX', 'PX', ttl)
  if not stored then
    if keep ~= '' and holds(key, keep) then return end
    if ttl == '' then
      call('SET', key, value)
    elseif ttl ~= '0' then
      call('SET', key, value, 'PX', ttl)
    end
  end
  call('PUBLISH', channel, value)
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
  elseif verb == 'result' then
    local ttl, id = match(fields, '^(%d*)\t(.*)')
    write(RESULT .. id, blob, ttl, channels .. 'result:' .. id, '')
  elseif verb == 'write' then
    local ttl, keep, channel, key = match(fields, '^(%d*)\t([^\t]*)\t([^\t]*)\t(.*)')
    write(key, blob, ttl, channel == '' and key or channel, keep)
  elseif verb == 'writein' then
    -- This writes to another database of the server. The channel prefix ends with the number of our own.
    local db, rest = match(fields, '^(%d+)\t(.*)')
    call('SELECT', db)
    local ok, problem = pcall(apply_one, 'write', rest, blob)
    call('SELECT', match(channels, '(%d+):$'))
    if not ok then error(problem, 0) end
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
      answer = type(reply) == 'table' and reply.err or tostring(reply)
      note_fault(verb, 'Refused: ' .. string.sub(line, 1, 200) .. ': ' .. answer)
    elseif reply == false then
      return 'skipped'
    end
  end
  return answer
end
