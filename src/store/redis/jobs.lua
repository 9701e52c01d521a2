-- Queues, leases, and which gateway gets a job.
local leases, due_times, gateways = prefix .. 'leases', prefix .. 'due', prefix .. 'gateways'
local timers, timer_jobs = prefix .. 'timers', prefix .. 'timer'
local LOOK_AGAIN_MS = 1000

-- The placement and payload of a queue's first job.
local function first_job(queue)
  local job = redis.call('LINDEX', prefix .. 'queue:' .. queue, 0)
  if job then return string.match(job, '^([^\n]*)\n(.*)$') end
end

local function set_due(queue, due) redis.call('ZADD', due_times, due, queue) end

local function enqueue(job, now)
  if redis.call('RPUSH', prefix .. 'queue:' .. job.queue, job.placement .. '\n' .. job.payload) == 1 then
    set_due(job.queue, now)
  end
end

local function holds(lease)
  return string.match(redis.call('HGET', leases, lease.queue) or '', '^%S+') == lease.token
end

local function end_lease(queue)
  local holder = string.match(redis.call('HGET', leases, queue) or '', ' (.*)$')
  if holder then
    redis.call('HDEL', leases, queue)
    redis.call('SREM', prefix .. 'held:' .. holder, queue)
  end
end

local function load_of(name) return redis.call('SCARD', prefix .. 'held:' .. name) end

-- A killed gateway's socket closes long before its heartbeat runs out.
local function is_listening(name) return redis.call('PUBSUB', 'NUMSUB', channel .. 'to:' .. name)[2] > 0 end

local claimed, next_due = {}, false
local function note_due(due)
  if due and (not next_due or tonumber(due) < next_due) then next_due = tonumber(due) end
end

-- The capacity of each gateway that could take a job now, by name.
local function takers(claim)
  local found, all = {}, redis.call('HGETALL', gateways)
  local own = 0
  for index = 1, #all, 2 do
    local name, beat = all[index], cjson.decode(all[index + 1])
    if name == claim.gateway then
      own = beat.capacity
    elseif beat['until'] > claim.now and not beat.is_leaving and load_of(name) < beat.most and is_listening(name) then
      found[name] = beat.capacity
    end
  end
  if #claimed < claim.most and not (claim.is_leaving and next(found)) then found[claim.gateway] = own end
  return found
end

local function seated(seat, now)
  if string.sub(seat, 1, 1) == '@' then return string.sub(seat, 2) end
  local _, value = document(seat, now)
  return value and string.match(value, '"(.*)"')
end

-- A placement is empty, a seat that must be used, or "~" and a seat that is preferred. "@name" stands for a seat too.
local function taker_for(placement, claim)
  if placement == '' and #claimed < claim.most and not claim.is_leaving then return claim.gateway end
  local is_loose, able = placement == '' or string.sub(placement, 1, 1) == '~', takers(claim)
  local wanted = seated(is_loose and string.sub(placement, 2) or placement, claim.now)
  if wanted and able[wanted] then return wanted end
  if wanted and not is_loose then return nil end
  local best, most_room
  for name, capacity in pairs(able) do
    -- Among equals it stays here, which saves a hop.
    local room = capacity - load_of(name) + (name == claim.gateway and 0.5 or 0)
    if not best or room > most_room then best, most_room = name, room end
  end
  return best
end

local function claim_first(queue, claim)
  local placement, payload = first_job(queue)
  if not placement then return end
  local due = tonumber(redis.call('ZSCORE', due_times, queue))
  if due > claim.now then
    if redis.call('HEXISTS', leases, queue) == 0 then note_due(due) end
    return
  end
  end_lease(queue)
  local taker = taker_for(placement, claim)
  if not taker then
    if #claimed < claim.most then set_due(queue, claim.now + LOOK_AGAIN_MS) else note_due(due) end
    return
  end
  redis.call('HSET', leases, queue, claim.token .. ' ' .. taker)
  redis.call('SADD', prefix .. 'held:' .. taker, queue)
  set_due(queue, claim.now + lease_ms)
  if taker == claim.gateway then
    claimed[#claimed + 1] = { queue, payload }
  else
    redis.call('PUBLISH', channel .. 'to:' .. taker, cjson.encode({ job = { queue, claim.token, payload } }))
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
  if first_job(write.queue) then set_due(write.queue, claim.now) else redis.call('ZREM', due_times, write.queue) end
  return write.queue
end
function writes.amend(write)
  redis.call('LSET', prefix .. 'queue:' .. write.queue, 0, first_job(write.queue) .. '\n' .. write.payload)
end
function writes.postpone(write)
  end_lease(write.queue)
  set_due(write.queue, write['until'])
  return write.queue
end
