exclude_files = { "**/*.d.lua" }
max_line_length = 110
files["iosor-gateway/src/queue/redis/scripts"] = {
  std = "lua51",
  read_globals = { "ARGV", "KEYS", "redis", "struct" },
}
