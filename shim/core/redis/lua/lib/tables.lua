-- The effects on tables, feeds and marks. A guard gives false to skip the effects after it.
-- include: effects

local function add_to_table(name, field, amount, ttl)
  call('HINCRBY', TABLE .. name, field, amount)
  call('PEXPIRE', TABLE .. name, ttl)
end

local function append_to_feed(name, entry, limit, ttl)
  call('XADD', FEED .. name, '*', 'entry', entry)
  call('PEXPIRE', FEED .. name, ttl)
  call('XTRIM', FEED .. name, 'MINID', string.format('%d', math.max(now - ttl, 0)))
  local trimmed = call('XTRIM', FEED .. name, 'MAXLEN', '~', limit)
  if trimmed > 0 then add_to_table('trimmed', name, trimmed, 30 * DAY) end
end

function effect.count(fields, amount)
  local ttl, name, field = match(fields, '^(%d+)\t([^\t]*)\t(.*)')
  add_to_table(name, field, amount, ttl)
end

function effect.append(fields, entry)
  local limit, ttl, name = match(fields, '^(%d+)\t(%d+)\t(.*)')
  append_to_feed(name, entry, limit, ttl)
end

function effect.report(id, progress)
  write(PROGRESS .. id, progress, DAY, channels .. 'progress:' .. id, '')
  append_to_feed('progress', progress, 10000, DAY)
end

function effect.adopt(_, journal)
  return call('LREM', ORPHANS, 1, journal) == 1
end

function effect.forget(id)
  call('DEL', RUNS .. id)
end

function effect.endreplay(id)
  call('DEL', REPLAYED .. id)
end

function effect.once(digest, ttl)
  return call('SET', ONCE .. digest, '', 'NX', 'PX', ttl) and true
end

function effect.swap(fields, new)
  local name, field, expected = match(fields, '^([^\t]*)\t([^\t]*)\t(.*)')
  if (call('HGET', TABLE .. name, field) or '') ~= expected then return false end
  if new == '' then call('HDEL', TABLE .. name, field) else call('HSET', TABLE .. name, field, new) end
end
