-- No later call joins this delivery. `signs` is '~' for a debounced one, and '=' for a unique one.
local function stop_sharing(key, signs)
  local digest = match(key, '\t%d+[' .. signs .. '](%x+)$')
  if digest and match(call('HGET', SHARED, digest) or '', ' (.*)') == key then call('HDEL', SHARED, digest) end
end

local function delete_records(keys)
  call('HDEL', JOBS, unpack(keys))
  for _, key in ipairs(keys) do
    local id = match(key, '^([^\t]*)\t')
    if id then
      call('SREM', TWINS .. id, key)
      stop_sharing(key, '~=')
    end
  end
end
