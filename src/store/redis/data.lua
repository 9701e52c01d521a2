-- Every operation that must be atomic. This file, jobs.lua, operations.lua and snapshot.lua are
-- joined into one script, in that order. This one has documents, logs and counters.
--
-- The keys, each after the prefix:
--   doc:<key>       hash of version, value and expires
--   docs            sorted set of the documents' keys, for listing
--   expiry          sorted set of the documents' keys, by expiry
--   log:<name>      stream with the ids <number>-0
--   count:<name>    integer
--   queue:<name>    list of "<placement>\n<payload>"
--   due             sorted set of queues, by when their first job can be claimed
--   leases          hash: queue -> "<token> <gateway>"
--   held:<gateway>  set of the queues that are leased to it
--   timers          sorted set of the timers' names, by due time
--   timer           hash: timer's name -> its job
--   gateways        hash: gateway's name -> its last heartbeat
--   processes       hash: gateway's name -> the process that joined last under it
--   format          integer, the version of this layout
local prefix = ARGV[1]
local channel_prefix = ARGV[2]
local format = tonumber(ARGV[3])
local lease_ms = tonumber(ARGV[4])
local operation = ARGV[5]
local argument = cjson.decode(ARGV[6])
-- Only a gateway that has joined passes these two.
local caller_name = ARGV[7]
local caller_process = ARGV[8]

local docs = prefix .. 'docs'
local expiry = prefix .. 'expiry'

if (tonumber(redis.call('GET', prefix .. 'format')) or format) > format then
  return redis.error_reply('ERR a newer botfleet wrote this store; upgrade botfleet')
end
if caller_name then
  local last_joined = redis.call('HGET', prefix .. 'processes', caller_name)
  if last_joined and last_joined ~= caller_process then
    return redis.error_reply('ERR superseded by another gateway of the same name')
  end
end

-- A document's version and value. The version is JSON's null if it is absent or has expired.
local function read_document(key, now)
  local found = redis.call('HMGET', prefix .. 'doc:' .. key, 'version', 'value', 'expires')
  if found[1] and not (found[3] and tonumber(found[3]) <= now) then return found[1], found[2] end
  return cjson.null
end

local function delete_document(key)
  redis.call('DEL', prefix .. 'doc:' .. key)
  redis.call('ZREM', docs, key)
  redis.call('ZREM', expiry, key)
end

local function last_number(log)
  local last = redis.call('XREVRANGE', log, '+', '-', 'COUNT', 1)[1]
  return last and tonumber(string.match(last[1], '^%d+')) or 0
end

local function entry_id(number) return string.format('%d-0', number) end

-- One function for each `op` of a commit's writes. Each returns the queue whose first job may now
-- be claimed, if any.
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
function writes.delete(write) delete_document(write.key) end
function writes.append(write)
  local log = prefix .. 'log:' .. write.log
  redis.call('XADD', log, entry_id(last_number(log) + 1), 'value', write.value)
end
function writes.trim_log(write)
  local log = prefix .. 'log:' .. write.log
  redis.call('XTRIM', log, 'MINID', entry_id(math.min(write.before, last_number(log))))
end
function writes.add_to_counter(write)
  redis.call('INCRBY', prefix .. 'count:' .. write.counter, string.format('%d', write.amount))
end
function writes.delete_log(write) redis.call('DEL', prefix .. 'log:' .. write.log) end
function writes.reset_counter(write) redis.call('DEL', prefix .. 'count:' .. write.counter) end
