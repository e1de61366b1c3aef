-- A stage is Healthy once it has synced its present spec and its resources are healthy.
-- Degraded makes the root retry, and each retry takes the newest commit.
local annotations = obj.metadata.annotations or {}
if (obj.metadata.labels or {})["aicr.dev/stage"] == nil then
  -- Anyone else's Application passes at once, as it does with no check at all.
  return {status = "Healthy"}
end

local function same(a, b)
  if type(a) ~= "table" or type(b) ~= "table" then return a == b end
  for key, value in pairs(a) do if not same(value, b[key]) then return false end end
  for key in pairs(b) do if a[key] == nil then return false end end
  return true
end
local function isCurrent(record)
  if record == nil then return false end
  if obj.spec.sources then return same(record.sources, obj.spec.sources) end
  return record.sources == nil and same(record.source, obj.spec.source)
end

local status = obj.status or {}
local sync, health, operation = status.sync or {}, status.health or {}, status.operationState or {}

local function waiting(message)
  local timeout = tonumber(annotations["aicr.dev/timeout-seconds"] or "")
  if timeout == nil then
    return {status = "Progressing", message = annotations["aicr.dev/waiting-for"] or message}
  end
  local since = obj.metadata.creationTimestamp or ""
  local function notBefore(time) if time and time > since then since = time end end
  notBefore(health.lastTransitionTime)
  for _, entry in ipairs(status.history or {}) do notBefore(entry.deployedAt) end
  -- Self-healing names its resources; it can go on for ever, so it does not restart the clock.
  if ((operation.operation or {}).sync or {}).resources == nil then notBefore(operation.startedAt) end
  local os = require("os")
  if since < os.date("!%Y-%m-%dT%H:%M:%SZ", os.time() - timeout) then
    return {status = "Degraded", message = message .. " for over " .. timeout .. " s"}
  end
  return {status = "Progressing", message = message}
end

local isCompared = isCurrent(sync.comparedTo)
for _, condition in ipairs(status.conditions or {}) do
  if condition.type == "InvalidSpecError" or (isCompared and condition.type == "ComparisonError") then
    return {status = "Degraded", message = condition.message}
  end
end
if not isCompared or (obj.operation and operation.phase ~= "Running") then
  return {status = "Progressing", message = "Waiting for Argo CD to take up the new spec"}
end
if obj.operation then return waiting("Syncing") end
if operation.phase ~= "Succeeded" and isCurrent(operation.syncResult) then
  local hasFailed = sync.status ~= "Synced"
  for _, resource in ipairs(operation.syncResult.resources or {}) do
    hasFailed = hasFailed or (resource.hookType ~= nil and resource.hookPhase ~= "Succeeded")
  end
  if hasFailed then return {status = "Degraded", message = operation.message} end
end
for _, revision in ipairs(sync.revisions or {}) do
  if revision ~= sync.revisions[1] then return waiting("Sources are at different commits") end
end
if sync.status ~= "Synced" then return waiting("Not synced") end
if health.status == "Degraded" then return {status = "Degraded", message = "A resource is degraded"} end
if health.status ~= "Healthy" then return waiting("Not healthy") end
return {status = "Healthy"}
