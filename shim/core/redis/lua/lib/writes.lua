-- The effects that store a result: `result`, `write` and `writein`.

-- Sets a key and publishes its value. `keep` is '' or `field=text`, and spares a JSON object that has them.
local function write(key, value, ttl, channel, keep)
  local stored = keep ~= '' and ttl ~= '' and ttl ~= '0' and call('SET', key, value, 'NX', 'PX', ttl)
  if not stored then
    local field, text = match(keep, '^(.-)=(.*)')
    local present = field and try('GET', key)
    if type(present) == 'string' then
      -- Python writes lone surrogates, which cjson refuses, so all surrogates become other characters.
      local ok, object = pcall(cjson.decode, (string.gsub(present, '\\u[dD]', '\\u0')))
      if ok and type(object) == 'table' and object[field] == text then return end
    end
    if ttl == '' then
      call('SET', key, value)
    elseif ttl ~= '0' then
      call('SET', key, value, 'PX', ttl)
    end
  end
  call('PUBLISH', channel, value)
end

local function is_write(verb)
  return verb == 'result' or verb == 'write' or verb == 'writein'
end

local function apply_write(verb, fields, blob)
  if verb == 'result' then
    local ttl, id = match(fields, '^(%d*)\t(.*)')
    write(RESULT .. id, blob, ttl, channels .. 'result:' .. id, '')
  elseif verb == 'write' then
    local ttl, keep, channel, key = match(fields, '^(%d*)\t([^\t]*)\t([^\t]*)\t(.*)')
    write(key, blob, ttl, channel == '' and key or channel, keep)
  else
    -- This writes to another database of the server. The channel prefix ends with the number of our own.
    local db, rest = match(fields, '^(%d+)\t(.*)')
    call('SELECT', db)
    local ok, problem = pcall(apply_write, 'write', rest, blob)
    call('SELECT', match(channels, '(%d+):$'))
    if not ok then error(problem, 0) end
  end
end

-- Redis refused an effect, as an ACL may. Gives the reason.
local function note_refusal(verb, line, problem)
  local reason = type(problem) == 'table' and problem.err or tostring(problem)
  note_fault(verb, 'Refused: ' .. string.sub(line, 1, 200) .. ': ' .. reason)
  return reason
end
