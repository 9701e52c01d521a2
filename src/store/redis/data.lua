-- Every operation that must be atomic. This file, jobs.lua, operations.lua and snapshot.lua are one script.
-- ARGV: the key prefix, the channel prefix, the store's format, the lease's length, the operation, its JSON argument,
-- and from a gateway that has joined, its name and its process.
--
--   doc:<key>      hash of version, value and expires    docs    sorted set of keys, for listing
--   log:<name>     stream with the ids <number>-0        expiry  sorted set of keys by expiry
--   count:<name>   integer                               format  integer
--   queue:<name>   list of "<placement>\n<payload>"      due     when each queue's first job can be claimed
--   leases         queue -> "<token> <gateway>"          timers, timer  due times and jobs, by name
--   held:<gateway> set of its leased queues              gateways, processes  name -> its last heartbeat; who joined last
local prefix, channel, format, lease_ms = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local operation, argument = ARGV[5], cjson.decode(ARGV[6])
local docs, expiry = prefix .. 'docs', prefix .. 'expiry'

if (tonumber(redis.call('GET', prefix .. 'format')) or format) > format then
  return redis.error_reply('ERR a newer botfleet wrote this store; upgrade botfleet')
end
if ARGV[7] and (redis.call('HGET', prefix .. 'processes', ARGV[7]) or ARGV[8]) ~= ARGV[8] then
  return redis.error_reply('ERR superseded by another gateway of the same name')
end

local function document(key, now)
  local found = redis.call('HMGET', prefix .. 'doc:' .. key, 'version', 'value', 'expires')
  if found[1] and not (found[3] and tonumber(found[3]) <= now) then return found[1], found[2] end
  return cjson.null
end

local function delete(key)
  redis.call('DEL', prefix .. 'doc:' .. key)
  redis.call('ZREM', docs, key)
  redis.call('ZREM', expiry, key)
end

local function last_number(log)
  local last = redis.call('XREVRANGE', log, '+', '-', 'COUNT', 1)[1]
  return last and tonumber(string.match(last[1], '^%d+')) or 0
end

local function entry_id(number) return string.format('%d-0', number) end

-- Each write returns the queue whose first job may now be claimed, if any.
local writes = {}
function writes.put(write)
  local key = prefix .. 'doc:' .. write.key
  redis.call('HSET', key, 'version', write.version, 'value', write.value)
  redis.call('ZADD', docs, 0, write.key)
  if write.expires == cjson.null then
    redis.call('HDEL', key, 'expires')
    redis.call('ZREM', expiry, write.key)
  else
    redis.call('HSET', key, 'expires', write.expires)
    redis.call('ZADD', expiry, write.expires, write.key)
  end
end
function writes.delete(write) delete(write.key) end
function writes.append(write)
  local log = prefix .. 'log:' .. write.log
  redis.call('XADD', log, entry_id(last_number(log) + 1), 'value', write.value)
end
function writes.trim(write)
  local log = prefix .. 'log:' .. write.log
  redis.call('XTRIM', log, 'MINID', entry_id(math.min(write.before, last_number(log))))
end
function writes.add(write) redis.call('INCRBY', prefix .. 'count:' .. write.counter, string.format('%d', write.amount)) end
function writes.erase(write) redis.call('DEL', prefix .. 'log:' .. write.log) end
function writes.reset(write) redis.call('DEL', prefix .. 'count:' .. write.counter) end
