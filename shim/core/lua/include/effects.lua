-- Effects are the writes that producers and outcomes ask for. Each is a line and a blob; effects.py builds them.
-- include: ready
-- defer: more_effects
local effect = {}
local any_revoked

local function effect_named(verb)
  if not effect[verb] then deferred() end
  return effect[verb]
end

local function is_revoked(id)
  if any_revoked == nil then any_revoked = call('EXISTS', REVOKED) == 1 end
  return any_revoked and tonumber(call('ZSCORE', REVOKED, id) or 0) > now
end

local function write(key, value, ttl, channel)
  if ttl == '' then
    call('SET', key, value)
  elseif ttl ~= '0' then
    call('SET', key, value, 'PX', ttl)
  end
  call('PUBLISH', channel, value)
end

local function new_record(blob)
  return now_text .. '\t1\t0\t\t\t\t' .. blob
end

function effect.put(fields, blob)
  local id, queue, rank = match(blob, '^([^\t]*)\t[^\t]*\t([^\t]*)\t(%d+)')
  if fields == '' and not is_revoked(id) and call('HSETNX', JOBS, id, new_record(blob)) == 1 then
    make_ready(id, queue, rank)
  else
    effect_named('place')(fields, blob, id, queue, rank)
  end
end

function effect.result(fields, value)
  local ttl, rest = match(fields, '^(%d*)\t()')
  local id = string.sub(fields, rest)
  write(RESULT .. id, value, ttl, channels .. 'result:' .. id)
end

function effect.write(fields, value)
  local ttl, keep, channel, rest = match(fields, '^(%d*)\t([^\t]*)\t([^\t]*)\t()')
  local key = string.sub(fields, rest)
  if keep ~= '' and call('EXISTS', key) == 1 and try('GETRANGE', key, '0', #keep - 1) == keep then return end
  write(key, value, ttl, channel == '' and key or channel)
end

-- A write to another database of this server. The channel prefix ends with the number of our own.
function effect.writein(fields, value)
  local db, rest = match(fields, '^(%d+)\t()')
  call('SELECT', db)
  local ok, problem = pcall(effect.write, string.sub(fields, rest), value)
  call('SELECT', match(channels, '(%d+):$'))
  if not ok then error(problem, 0) end
end

-- Returns 'applied', 'skipped', or why Redis refused an effect, as an ACL may. The others still apply.
local function apply(list, first, last)
  local answer = 'applied'
  for at = first, last, 2 do
    local verb, rest = match(list[at], '^(%a*)\t?()')
    local ok, reply = pcall(effect[verb] or effect_named(verb), string.sub(list[at], rest), list[at + 1])
    if not ok then
      answer = type(reply) == 'table' and reply.err or tostring(reply)
      note_fault(verb, 'Refused: ' .. string.sub(list[at], 1, 200) .. ': ' .. answer)
    elseif reply == false then
      return 'skipped'
    end
  end
  return answer
end
