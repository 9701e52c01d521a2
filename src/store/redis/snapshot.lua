-- The operations for backups, and the end of the script.

-- The names of all keys of one kind. This scans the database: logs, counters and queues have no
-- index, because only a backup would read it.
local function key_names(kind)
  local found = redis.call('KEYS', prefix .. kind .. '*')
  for index, key in ipairs(found) do found[index] = string.sub(key, #prefix + #kind + 1) end
  return found
end

function operations.is_empty()
  for _, kind in ipairs({ 'doc:', 'log:', 'count:', 'queue:', 'timer' }) do
    if #key_names(kind) > 0 then return 0 end
  end
  return 1
end

-- Rows of kind, name, number, value, placement and queue. Numbers stay text, so that Lua does not
-- round them.
function operations.export()
  local rows = {}
  local function add(kind, name, number, value, placement, queue)
    rows[#rows + 1] = { kind, name, number, value or '', placement or '', queue or '' }
  end
  for _, key in ipairs(key_names('doc:')) do
    local found = redis.call('HMGET', prefix .. 'doc:' .. key, 'expires', 'value')
    add('document', key, found[1], found[2])
  end
  for _, log in ipairs(key_names('log:')) do
    for _, entry in ipairs(redis.call('XRANGE', prefix .. 'log:' .. log, '-', '+')) do
      add('entry', log, string.match(entry[1], '^%d+'), entry[2][2])
    end
  end
  for _, name in ipairs(key_names('count:')) do
    add('counter', name, redis.call('GET', prefix .. 'count:' .. name))
  end
  for _, queue in ipairs(key_names('queue:')) do
    for place, job in ipairs(redis.call('LRANGE', prefix .. 'queue:' .. queue, 0, -1)) do
      local placement, payload = string.match(job, '^([^\n]*)\n(.*)$')
      -- A leased job's score is the end of its lease, not a due time.
      local has_due_time = place == 1 and redis.call('HEXISTS', leases, queue) == 0
      add('job', queue, has_due_time and redis.call('ZSCORE', due_times, queue), payload, placement)
    end
  end
  for _, name in ipairs(redis.call('ZRANGE', timers, 0, -1)) do
    local job = cjson.decode(redis.call('HGET', timer_jobs, name))
    add('timer', name, redis.call('ZSCORE', timers, name), job.payload, job.placement, job.queue)
  end
  return rows
end

function operations.replace(request)
  for _, name in ipairs(key_names('')) do redis.call('DEL', prefix .. name) end
  redis.call('SET', prefix .. 'format', format)
  for _, record in ipairs(request.records) do
    local job = { queue = record.queue, placement = record.placement, payload = record.payload }
    if record.kind == 'document' then
      writes.put({
        key = record.key,
        version = request.version,
        value = record.value,
        expires = record.expires,
      })
    elseif record.kind == 'entry' then
      local log = prefix .. 'log:' .. record.log
      redis.call('XADD', log, entry_id(record.number), 'value', record.value)
    elseif record.kind == 'counter' then
      writes.add_to_counter({ counter = record.name, amount = record.value })
    elseif record.kind == 'job' then
      enqueue(job, record.due)
    else
      writes.set_timer({ name = record.name, due = record.due, job = job })
    end
  end
end

return operations[operation](argument)
