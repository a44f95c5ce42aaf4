-- For wrk: cycles through the lines of a file as bodies. A counter replaces the @ in each, so that all are distinct.
local bodies = {}
local request_count = 0

function init(arguments)
  for line in io.lines(arguments[1]) do
    local index = line:find("@", 1, true)
    bodies[#bodies + 1] = { line:sub(1, index - 1), line:sub(index + 1) }
  end
end

function request()
  request_count = request_count + 1
  local body = bodies[request_count % #bodies + 1]
  return wrk.format("POST", nil, { ["Content-Type"] = "application/json" }, body[1] .. request_count .. body[2])
end
