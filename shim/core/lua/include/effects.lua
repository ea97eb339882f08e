-- Effects are the writes that producers and outcomes ask for. Each is a line and a blob; effects.py builds them.
-- include: ready
-- defer: more_effects
local effect, any_revoked = {}, nil

local UNTRIED = '\t1\t0\t\t\t\t' -- a new record's fields after its due time

local function is_revoked(id)
  if any_revoked == nil then any_revoked = call('EXISTS', REVOKED) == 1 end
  return any_revoked and tonumber(call('ZSCORE', REVOKED, id) or 0) > now
end

-- A value that starts with `keep` stays.
local function write(key, value, ttl, channel, keep)
  local stored = keep ~= '' and ttl ~= '' and ttl ~= '0' and call('SET', key, value, 'NX', 'PX', ttl)
  if not stored then
    if keep ~= '' and try('GETRANGE', key, '0', #keep - 1) == keep then return end
    if ttl == '' then
      call('SET', key, value)
    elseif ttl ~= '0' then
      call('SET', key, value, 'PX', ttl)
    end
  end
  call('PUBLISH', channel, value)
end

-- What every job needs is here. The rest is in `effect`, which stays empty until one of those is asked for.
local function apply_one(verb, fields, blob)
  if verb == 'put' then
    local id, queue, rank = match(blob, '^([^\t]*)\t[^\t]*\t([^\t]*)\t(%d+)')
    if fields == '' and not is_revoked(id) and call('HSETNX', JOBS, id, now_text .. UNTRIED .. blob) == 1 then
      make_ready(id, queue, rank)
    else
      deferred()
      effect.place(fields, blob, id, queue, rank)
    end
  elseif verb == 'result' then
    local ttl, id = match(fields, '^(%d*)\t(.*)')
    write(RESULT .. id, blob, ttl, channels .. 'result:' .. id, '')
  elseif verb == 'write' then
    local ttl, keep, channel, key = match(fields, '^(%d*)\t([^\t]*)\t([^\t]*)\t(.*)')
    write(key, blob, ttl, channel == '' and key or channel, keep)
  elseif verb == 'writein' then
    -- A write to another database of this server. The channel prefix ends with the number of our own.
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

-- Returns 'applied', 'skipped', or why Redis refused an effect, as an ACL may. The others still apply.
local function apply(list, first, last)
  local answer = 'applied'
  for at = first, last, 2 do
    local verb, rest = match(list[at], '^(%a*)\t?()')
    local ok, reply = pcall(apply_one, verb, string.sub(list[at], rest), list[at + 1])
    if not ok then
      answer = type(reply) == 'table' and reply.err or tostring(reply)
      note_fault(verb, 'Refused: ' .. string.sub(list[at], 1, 200) .. ': ' .. answer)
    elseif reply == false then
      return 'skipped'
    end
  end
  return answer
end
