-- A first, rough filter, which keeps most of what a search passes over inside Redis.
-- From ARGV[first] on: how many needles must all occur, those needles, then any of which one must.
local function matcher(first)
  local last_required = first + ARGV[first]
  return function(text)
    for at = first + 1, last_required do
      if not string.find(text, ARGV[at], 1, true) then return false end
    end
    for at = last_required + 1, #ARGV do
      if string.find(text, ARGV[at], 1, true) then return true end
    end
    return last_required == #ARGV
  end
end
