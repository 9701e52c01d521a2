-- Queues, leases, and which gateway gets a job.
local leases = prefix .. 'leases'
local due_times = prefix .. 'due'
local gateways = prefix .. 'gateways'
local timers = prefix .. 'timers'
local timer_jobs = prefix .. 'timer'
local RETRY_CLAIM_MS = 1000

-- The placement and payload of a queue's first job.
local function first_job(queue)
  local job = redis.call('LINDEX', prefix .. 'queue:' .. queue, 0)
  if job then return string.match(job, '^([^\n]*)\n(.*)$') end
end

local function set_due(queue, due) redis.call('ZADD', due_times, due, queue) end

local function enqueue(job, now)
  local entry = job.placement .. '\n' .. job.payload
  local length = redis.call('RPUSH', prefix .. 'queue:' .. job.queue, entry)
  if length == 1 then set_due(job.queue, now) end
end

local function is_held(lease)
  return string.match(redis.call('HGET', leases, lease.queue) or '', '^%S+') == lease.token
end

local function end_lease(queue)
  local holder = string.match(redis.call('HGET', leases, queue) or '', ' (.*)$')
  if holder then
    redis.call('HDEL', leases, queue)
    redis.call('SREM', prefix .. 'held:' .. holder, queue)
  end
end

local function lease_count(name) return redis.call('SCARD', prefix .. 'held:' .. name) end

-- A killed gateway's socket closes long before its heartbeat runs out.
local function is_listening(name)
  return redis.call('PUBSUB', 'NUMSUB', channel_prefix .. 'to:' .. name)[2] > 0
end

-- The caller's answer: the jobs that it gets, and when it should claim again.
local claimed = {}
local next_due = false

local function note_due(due)
  if due and (not next_due or tonumber(due) < next_due) then next_due = tonumber(due) end
end

-- The capacity of each gateway that could take a job now, by name.
local function available_gateways(claim)
  local found = {}
  local own_capacity = 0
  local all = redis.call('HGETALL', gateways)
  for index = 1, #all, 2 do
    local name = all[index]
    local heartbeat = cjson.decode(all[index + 1])
    local is_up = heartbeat['until'] > claim.now and not heartbeat.is_leaving
    if name == claim.gateway then
      own_capacity = heartbeat.capacity
    elseif is_up and lease_count(name) < heartbeat.most and is_listening(name) then
      found[name] = heartbeat.capacity
    end
  end
  local leaves_it_to_others = claim.is_leaving and next(found)
  if #claimed < claim.max_jobs and not leaves_it_to_others then
    found[claim.gateway] = own_capacity
  end
  return found
end

-- An affinity is the key of a document that holds a gateway's name, or "@" and the name itself.
local function affinity_holder(affinity, now)
  if string.sub(affinity, 1, 1) == '@' then return string.sub(affinity, 2) end
  local _, value = read_document(affinity, now)
  return value and string.match(value, '"(.*)"')
end

-- A placement is empty, an affinity whose holder must run the job, or "~" and an affinity whose
-- holder is preferred. Returns nil if the job has to wait.
local function choose_gateway(placement, claim)
  if placement == '' and #claimed < claim.max_jobs and not claim.is_leaving then
    return claim.gateway
  end

  local is_optional = placement == '' or string.sub(placement, 1, 1) == '~'
  local available = available_gateways(claim)
  local wanted = affinity_holder(is_optional and string.sub(placement, 2) or placement, claim.now)
  if wanted and available[wanted] then return wanted end
  if wanted and not is_optional then return nil end

  local best, best_room
  for name, capacity in pairs(available) do
    -- In a tie the job stays with the caller, which saves a message.
    local room = capacity - lease_count(name) + (name == claim.gateway and 0.5 or 0)
    if not best or room > best_room then
      best = name
      best_room = room
    end
  end
  return best
end

-- Leases a queue's first job, if it is due, to the caller or to another gateway.
local function claim_first(queue, claim)
  local placement, payload = first_job(queue)
  if not placement then return end
  local due = tonumber(redis.call('ZSCORE', due_times, queue))
  if due > claim.now then
    if redis.call('HEXISTS', leases, queue) == 0 then note_due(due) end
    return
  end
  end_lease(queue)
  local gateway = choose_gateway(placement, claim)
  if not gateway then
    if #claimed < claim.max_jobs then
      set_due(queue, claim.now + RETRY_CLAIM_MS)
    else
      note_due(due)
    end
    return
  end
  redis.call('HSET', leases, queue, claim.token .. ' ' .. gateway)
  redis.call('SADD', prefix .. 'held:' .. gateway, queue)
  set_due(queue, claim.now + lease_ms)
  if gateway == claim.gateway then
    claimed[#claimed + 1] = { queue, payload }
  else
    local notice = cjson.encode({ job = { queue, claim.token, payload } })
    redis.call('PUBLISH', channel_prefix .. 'to:' .. gateway, notice)
  end
end

function writes.enqueue(write, claim)
  if write.job.placement == '~@' then write.job.placement = '~@' .. claim.gateway end
  enqueue(write.job, claim.now)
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
function writes.finish(write, claim)
  redis.call('LPOP', prefix .. 'queue:' .. write.queue)
  end_lease(write.queue)
  if first_job(write.queue) then
    set_due(write.queue, claim.now)
  else
    redis.call('ZREM', due_times, write.queue)
  end
  return write.queue
end
function writes.update_payload(write)
  local placement = first_job(write.queue)
  redis.call('LSET', prefix .. 'queue:' .. write.queue, 0, placement .. '\n' .. write.payload)
end
function writes.postpone(write)
  end_lease(write.queue)
  set_due(write.queue, write['until'])
  return write.queue
end
