-- A letter's entry is its reason, a newline, and the job's record. A payload that holds something hidden has a key
-- of its own, so that it lapses on time with no worker alive. The entry then ends in a stub, which gives its size.
local function format_stub(size)
  return '\thidden\t' .. size
end

-- Gives what comes before the stub and the payload's size, or nil if the entry holds its payload.
local function parse_stub(entry)
  return match(entry, '^([^\n]*\n[^\n]*\n)\thidden\t(%d+)$')
end

-- Gives the entry with its payload, or with the stub if the payload has lapsed.
local function with_payload(letter, entry)
  local start = parse_stub(entry)
  local payload = start and call('GET', HIDDEN .. letter)
  return payload and start .. payload or entry
end

local function expiry_of(letter)
  local expiry = call('ZSCORE', EXPIRIES, letter)
  return expiry ~= 'inf' and tonumber(expiry) or nil
end
