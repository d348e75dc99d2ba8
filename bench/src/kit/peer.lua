-- The request handler of the nginx peer.
-- luacheck: std ngx_lua
local decode = require("cjson").decode
local Redis = require("nginx.redis")

local LOCK_AND_ENQUEUE = [[
if not redis.call('SET', KEYS[1], 1, 'NX', 'EX', 259200) then return 0 end
redis.call('XADD', KEYS[2], '*', 'm', ARGV[1])
return 1]]

return function(authorization, redis_ip, redis_port)
  local script
  return function()
    if ngx.var.http_authorization ~= authorization then
      return ngx.exit(401)
    end
    ngx.req.read_body()
    local body = ngx.req.get_body_data()
    local message = decode(body)
    local key = "peer:" .. ngx.md5_bin(message.id .. "|" .. message.from .. "|" .. message.to)
    local redis = Redis:new()
    if not redis:connect(redis_ip, redis_port) then
      return ngx.exit(503)
    end
    script = script or redis:script("load", LOCK_AND_ENQUEUE)
    if not redis:evalsha(script, 2, key, "peer:queue", body) then
      return ngx.exit(503)
    end
    redis:set_keepalive()
    ngx.header.content_length = 0
    return ngx.exit(200)
  end
end
