---@meta
-- What Redis gives a script, for the type checker. It is never sent to Redis.

---@type string[]
KEYS = {}
---@type string[]
ARGV = {}

---@class Redis
---@field call fun(command: string, ...: string|number): any
---@field pcall fun(command: string, ...: string|number): any
redis = {}

---@class Struct
---@field pack fun(format: string, ...: number): string
---@field unpack fun(format: string, bytes: string, start: integer): integer
struct = {}
