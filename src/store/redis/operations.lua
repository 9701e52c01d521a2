-- The operations that a gateway calls, each with one JSON argument.
local FORGET_GATEWAYS_AFTER_MS = 24 * 3600 * 1000
local operations = {}

function operations.list(page)
  local found = {}
  local from = page.resume and '(' .. page.from or '[' .. page.from
  local to = '(' .. page.prefix .. '\255'
  while #found < page.limit do
    local keys = redis.call('ZRANGEBYLEX', docs, from, to, 'LIMIT', 0, page.limit - #found)
    if #keys == 0 then break end
    for _, key in ipairs(keys) do
      local _, value = read_document(key, page.now)
      if value then found[#found + 1] = { key, value } end
    end
    from = '(' .. keys[#keys]
  end
  return found
end

local function signal(from, topic)
  redis.call('PUBLISH', channel_prefix .. 'all', cjson.encode({ signal = { from, topic } }))
end

function operations.commit(request)
  local commit = request.commit
  local claim = request.claim
  for _, lease in ipairs(commit.leases) do
    if not is_held(lease) then return { 'lease', {}, false } end
  end
  for _, guard in ipairs(commit.guards) do
    if read_document(guard.key, claim.now) ~= guard.version then
      return { 'conflict', {}, false }
    end
  end

  local touched = {}
  for _, write in ipairs(commit.writes) do
    touched[#touched + 1] = writes[write.op](write, claim)
  end
  for _, queue in ipairs(touched) do claim_first(queue, claim) end
  for _, topic in ipairs(commit.signals) do signal(claim.gateway, topic) end

  local expired = redis.call('ZRANGEBYSCORE', expiry, '-inf', claim.now, 'LIMIT', 0, 16)
  for _, key in ipairs(expired) do delete_document(key) end
  return { 'ok', claimed, next_due }
end

function operations.claim(claim)
  local due_timers = redis.call('ZRANGEBYSCORE', timers, '-inf', claim.now, 'LIMIT', 0, 1024)
  for _, name in ipairs(due_timers) do
    enqueue(cjson.decode(redis.call('HGET', timer_jobs, name)), claim.now)
    writes.cancel_timer({ name = name })
  end
  note_due(redis.call('ZRANGE', timers, 0, 0, 'WITHSCORES')[2])

  local due_queues =
    redis.call('ZRANGEBYSCORE', due_times, '-inf', claim.now, 'LIMIT', 0, claim.max_jobs)
  for _, queue in ipairs(due_queues) do
    claim_first(queue, claim)
  end
  note_due(redis.call('ZRANGE', due_times, 0, 0, 'WITHSCORES')[2])
  return { 'ok', claimed, next_due }
end

function operations.renew(request)
  local lost = {}
  for _, lease in ipairs(request.leases) do
    if is_held(lease) then
      set_due(lease.queue, request.now + lease_ms)
    else
      lost[#lost + 1] = { lease.queue, lease.token }
    end
  end
  return lost
end

function operations.beat(request)
  redis.call('HSET', gateways, request.gateway, request.beat)
  -- This tells the gateway's own listener that its connection still works.
  redis.call('PUBLISH', channel_prefix .. 'to:' .. request.gateway, '"pulse"')
  if request.notify_others then signal(request.gateway, '') end
  return operations.renew(request)
end

local function is_running(name, now)
  local last = redis.call('HGET', gateways, name)
  return last and cjson.decode(last)['until'] > now and is_listening(name)
end

function operations.running(now)
  local found = {}
  for _, name in ipairs(redis.call('HKEYS', gateways)) do
    if is_running(name, now) then found[#found + 1] = name end
  end
  return found
end

-- Returns 0, having changed nothing, if a gateway of this name is running.
function operations.join(request)
  if is_running(request.gateway, request.now) then return 0 end
  redis.call('SET', prefix .. 'format', format)
  redis.call('HSET', prefix .. 'processes', request.gateway, request.process)
  local all = redis.call('HGETALL', gateways)
  for index = 1, #all, 2 do
    local name = all[index]
    local cutoff = request.now - FORGET_GATEWAYS_AFTER_MS
    if name ~= request.gateway and cjson.decode(all[index + 1])['until'] < cutoff then
      redis.call('HDEL', gateways, name)
      redis.call('HDEL', prefix .. 'processes', name)
    end
  end
  return 1
end

function operations.gateways()
  local rows = {}
  local all = redis.call('HGETALL', gateways)
  for index = 1, #all, 2 do
    rows[#rows + 1] = { all[index], all[index + 1], lease_count(all[index]) }
  end
  return rows
end

function operations.release(gateway)
  for _, queue in ipairs(redis.call('SMEMBERS', prefix .. 'held:' .. gateway)) do
    writes.postpone({ queue = queue, ['until'] = 0 })
  end
  signal(gateway, '')
end
