# A patch for Argo CD's ConfigMap, by which it judges PodTasks and their schedules:
#   kubectl -n argocd patch configmap argocd-cm --patch-file deploy/argocd-health.yaml
data:
  resource.customizations.health.kube-tasks.io_PodTask: |
    ---@type {phase: string?, progress: string?, observedGeneration: integer?, waiting: {reason: string, message: string}?, conditions: {type: string, message: string}[]?}
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "The operator has yet to see this spec"}
    end
    ---@type table<string, string>
    local ends = {Complete = "Healthy", Failed = "Degraded"}
    for _, condition in ipairs(status.conditions or {}) do
      if ends[condition.type] then
        return {status = ends[condition.type], message = condition.message}
      end
    end
    if status.waiting == nil then
      return {status = "Progressing", message = status.progress}
    end
    ---@type table<string, string>
    local waits = {Paused = "Suspended", Frozen = "Suspended", AwaitingApproval = "Suspended"}
    return {status = waits[status.waiting.reason] or "Progressing", message = status.waiting.message}
  resource.customizations.health.kube-tasks.io_PodTaskSchedule: |
    ---@type {observedGeneration: integer?, conditions: {type: string, status: string, message: string}[]?}
    local status = obj.status or {}
    if status.observedGeneration == obj.metadata.generation then
      for _, condition in ipairs(status.conditions or {}) do
        if condition.type == "Ready" then
          return {status = condition.status == "True" and "Healthy" or "Degraded", message = condition.message}
        end
      end
    end
    return {status = "Progressing", message = "The operator has yet to see this spec"}
