-- Every operation that must be atomic. ARGV: the key prefix, the operation, the lease's length, its JSON argument.
--
--   doc:<key>      hash of version, value and expires   docs    sorted set of keys, for listing
--   log:<name>     stream with the ids <number>-0       expiry  sorted set of keys by expiry
--   count:<name>   integer
--   queue:<name>   list of "<gateway>\n<payload>"       due:<gateway>  when each queue's first job can be claimed
--   leases         queue -> "<token> <gateway>"         timers, timer  due times and jobs, by name
local prefix, operation, lease_ms, argument = ARGV[1], ARGV[2], tonumber(ARGV[3]), cjson.decode(ARGV[4])
local leases, docs, expiry = prefix .. 'leases', prefix .. 'docs', prefix .. 'expiry'
local timers, timer_jobs = prefix .. 'timers', prefix .. 'timer'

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

-- The gateway and payload of a queue's first job.
local function first_job(queue)
  local job = redis.call('LINDEX', prefix .. 'queue:' .. queue, 0)
  if job then return string.match(job, '^([^\n]*)\n(.*)$') end
end

local function set_due(queue, due)
  local gateway = first_job(queue)
  if gateway then redis.call('ZADD', prefix .. 'due:' .. gateway, due, queue) end
end

local function enqueue(job, now)
  if redis.call('RPUSH', prefix .. 'queue:' .. job.queue, job.gateway .. '\n' .. job.payload) == 1 then
    set_due(job.queue, now)
  end
end

local function holds(lease)
  return string.match(redis.call('HGET', leases, lease.queue) or '', '^%S+') == lease.token
end

local claimed, next_due = {}, false
local function note_due(due)
  if due and (not next_due or tonumber(due) < next_due) then next_due = tonumber(due) end
end

local function claim_first(queue, claim)
  local gateway, payload = first_job(queue)
  if gateway ~= '' and gateway ~= claim.gateway then return end
  local due = tonumber(redis.call('ZSCORE', prefix .. 'due:' .. gateway, queue))
  if due <= claim.now and #claimed < claim.most then
    redis.call('HSET', leases, queue, claim.token .. ' ' .. claim.gateway)
    set_due(queue, claim.now + lease_ms)
    claimed[#claimed + 1] = { queue, payload }
  elseif redis.call('HEXISTS', leases, queue) == 0 then
    note_due(due)
  end
end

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
function writes.enqueue(write, now)
  enqueue(write.job, now)
  return write.job.queue
end
function writes.set_timer(write)
  redis.call('HSET', timer_jobs, write.name, cjson.encode(write.job))
  redis.call('ZADD', timers, write.due, write.name)
  note_due(write.due)
end
function writes.cancel_timer(write)
  redis.call('HDEL', timer_jobs, write.name)
  redis.call('ZREM', timers, write.name)
end
function writes.finish(write, now)
  redis.call('ZREM', prefix .. 'due:' .. first_job(write.queue), write.queue)
  redis.call('LPOP', prefix .. 'queue:' .. write.queue)
  redis.call('HDEL', leases, write.queue)
  set_due(write.queue, now)
  return write.queue
end
function writes.amend(write)
  redis.call('LSET', prefix .. 'queue:' .. write.queue, 0, first_job(write.queue) .. '\n' .. write.payload)
end
function writes.postpone(write)
  redis.call('HDEL', leases, write.queue)
  set_due(write.queue, write['until'])
  return write.queue
end

local operations = {}

function operations.list(page)
  local found, from = {}, page.resume and '(' .. page.from or '[' .. page.from
  while #found < page.most do
    local keys = redis.call('ZRANGEBYLEX', docs, from, '(' .. page.prefix .. '\255', 'LIMIT', 0, page.most - #found)
    if #keys == 0 then break end
    for _, key in ipairs(keys) do
      local _, value = document(key, page.now)
      if value then found[#found + 1] = { key, value } end
    end
    from = '(' .. keys[#keys]
  end
  return found
end

function operations.commit(request)
  local commit, claim, touched = request.commit, request.claim, {}
  for _, lease in ipairs(commit.leases) do
    if not holds(lease) then return { 'lease', {}, false } end
  end
  for _, guard in ipairs(commit.guards) do
    if document(guard.key, claim.now) ~= guard.version then return { 'conflict', {}, false } end
  end
  for _, write in ipairs(commit.writes) do touched[#touched + 1] = writes[write.op](write, claim.now) end
  for _, queue in ipairs(touched) do claim_first(queue, claim) end
  for _, key in ipairs(redis.call('ZRANGEBYSCORE', expiry, '-inf', claim.now, 'LIMIT', 0, 8)) do delete(key) end
  return { 'ok', claimed, next_due }
end

function operations.claim(claim)
  for _, name in ipairs(redis.call('ZRANGEBYSCORE', timers, '-inf', claim.now, 'LIMIT', 0, 1024)) do
    enqueue(cjson.decode(redis.call('HGET', timer_jobs, name)), claim.now)
    writes.cancel_timer({ name = name })
  end
  note_due(redis.call('ZRANGE', timers, 0, 0, 'WITHSCORES')[2])
  for _, due in ipairs({ prefix .. 'due:' .. claim.gateway, prefix .. 'due:' }) do
    for _, queue in ipairs(redis.call('ZRANGEBYSCORE', due, '-inf', claim.now, 'LIMIT', 0, claim.most)) do
      claim_first(queue, claim)
    end
    note_due(redis.call('ZRANGE', due, 0, 0, 'WITHSCORES')[2])
  end
  return { 'ok', claimed, next_due }
end

function operations.renew(request)
  local lost = {}
  for _, lease in ipairs(request.leases) do
    if holds(lease) then
      set_due(lease.queue, request.now + lease_ms)
    else
      lost[#lost + 1] = { lease.queue, lease.token }
    end
  end
  return lost
end

function operations.release(gateway)
  local held = redis.call('HGETALL', leases)
  for index = 1, #held, 2 do
    if string.match(held[index + 1], ' (.*)$') == gateway then writes.postpone({ queue = held[index], ['until'] = 0 }) end
  end
end

-- The names of all keys of one kind. Logs, counters and queues have no index, which only a backup would read.
local function names(kind)
  local found = redis.call('KEYS', prefix .. kind .. '*')
  for index, key in ipairs(found) do found[index] = string.sub(key, #prefix + #kind + 1) end
  return found
end

function operations.is_empty() return #names('') == 0 and 1 or 0 end

-- Rows of kind, name, number, value, gateway and queue. Numbers stay text, which Lua cannot round.
function operations.export()
  local rows = {}
  local function add(kind, name, number, value, gateway, queue)
    rows[#rows + 1] = { kind, name, number, value or '', gateway or '', queue or '' }
  end
  for _, key in ipairs(names('doc:')) do
    local found = redis.call('HMGET', prefix .. 'doc:' .. key, 'expires', 'value')
    add('document', key, found[1], found[2])
  end
  for _, log in ipairs(names('log:')) do
    for _, entry in ipairs(redis.call('XRANGE', prefix .. 'log:' .. log, '-', '+')) do
      add('entry', log, string.match(entry[1], '^%d+'), entry[2][2])
    end
  end
  for _, name in ipairs(names('count:')) do add('counter', name, redis.call('GET', prefix .. 'count:' .. name)) end
  for _, queue in ipairs(names('queue:')) do
    for place, job in ipairs(redis.call('LRANGE', prefix .. 'queue:' .. queue, 0, -1)) do
      local gateway, payload = string.match(job, '^([^\n]*)\n(.*)$')
      -- A leased job's score is the end of its lease, and no time to wait for.
      local waits = place == 1 and redis.call('HEXISTS', leases, queue) == 0
      add('job', queue, waits and redis.call('ZSCORE', prefix .. 'due:' .. gateway, queue), payload, gateway)
    end
  end
  for _, name in ipairs(redis.call('ZRANGE', timers, 0, -1)) do
    local job = cjson.decode(redis.call('HGET', timer_jobs, name))
    add('timer', name, redis.call('ZSCORE', timers, name), job.payload, job.gateway, job.queue)
  end
  return rows
end

function operations.replace(request)
  for _, name in ipairs(names('')) do redis.call('DEL', prefix .. name) end
  for _, record in ipairs(request.records) do
    local job = { queue = record.queue, gateway = record.gateway, payload = record.payload }
    if record.kind == 'document' then
      writes.put({ key = record.key, version = request.version, value = record.value, expires = record.expires })
    elseif record.kind == 'entry' then
      redis.call('XADD', prefix .. 'log:' .. record.log, entry_id(record.number), 'value', record.value)
    elseif record.kind == 'counter' then
      writes.add({ counter = record.name, amount = record.value })
    elseif record.kind == 'job' then
      enqueue(job, record.due)
    else
      writes.set_timer({ name = record.name, due = record.due, job = job })
    end
  end
end

return operations[operation](argument)
