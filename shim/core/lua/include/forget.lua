local function forget(keys)
  call('HDEL', JOBS, unpack(keys))
  for _, key in ipairs(keys) do
    if string.find(key, '\t', 1, true) then call('SREM', TWINS .. match(key, '^[^\t]*'), key) end
  end
end
