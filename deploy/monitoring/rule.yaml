apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: podtask-operator
spec:
  # Prometheus rules for an operator built on kube-tasks. Fit the thresholds to your work.
  groups:
    - name: kube-tasks
      rules:
        - alert: TaskNeedsAPerson
          expr: kube_tasks_tasks{phase="Blocked"} > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A {{ $labels.kind }} holds its target until someone acts. Its status says why.
        - alert: PodLeftOut
          # Every operator that watches a namespace reports the same pods.
          expr: max by (task_namespace) (kube_tasks_pods_left_out) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A task has left a pod in {{ $labels.task_namespace }} out of service, which holds disruptive work.
            description: >-
              List the pods with `kubectl task put-back -n {{ $labels.task_namespace }}`,
              and follow "A pod is left out" in docs/troubleshooting.md.
        - alert: NodeDrainHeld
          expr: time() - kube_tasks_drain_held_since_timestamp_seconds > 10 * 60
          labels: {severity: warning}
          annotations:
            summary: A pod of {{ $labels.kind }} {{ $labels.task_namespace }}/{{ $labels.owner }} has held a node's drain for ten minutes.
            description: Its condition NodeDrainProgressing says why. Follow "A drain that is held" in docs/node-drains.md.
        - alert: TaskFailed
          expr: time() - kube_tasks_last_failure_timestamp_seconds < 30 * 60
          labels: {severity: warning}
          annotations:
            summary: A {{ $labels.kind }} in {{ $labels.task_namespace }} has failed. Its status names the pods.
        - alert: TaskStalled
          expr: kube_tasks_seconds_stalled > 24 * 3600
          labels: {severity: warning}
          annotations:
            summary: A {{ $labels.kind }} that is free to go on has finished no pod for a day.
        - alert: ScheduleOverdue
          expr: time() - kube_tasks_schedule_next_tick_timestamp_seconds > 15 * 60
          labels: {severity: warning}
          annotations:
            summary: The schedule {{ $labels.task_namespace }}/{{ $labels.schedule }} has not created its task.
        - alert: ScheduleMissesSuccess
          expr: time() - kube_tasks_schedule_success_due_timestamp_seconds > 15 * 60
          labels: {severity: warning}
          annotations:
            summary: The schedule {{ $labels.task_namespace }}/{{ $labels.schedule }} has not succeeded when it should have.
            description: Its last task has failed or has not ended, or the schedule is invalid. kubectl task describe says which.
        - alert: ScheduleSkipsTicks
          expr: increase(kube_tasks_schedule_ticks_total{outcome="skipped"}[30m]) > 0
          labels: {severity: info}
          annotations:
            summary: A {{ $labels.kind }} has skipped a tick. Its status says why.
        - alert: AgentRunFailed
          expr: increase(kube_tasks_agent_runs_total{outcome="failed"}[30m]) > 0
          labels: {severity: warning}
          annotations:
            summary: A replica has failed to run a {{ $labels.kind }}. Its status has the error.
        - alert: CallbackGivenUp
          expr: increase(kube_tasks_callbacks_given_up_total[30m]) > 0
          labels: {severity: warning}
          annotations:
            summary: A Job's result was not delivered. See the event DeliveryGivenUp.
        - alert: OperatorHasNoLeader
          # A replica that is down has no series, so this looks for those of the last day.
          expr: |
            (group by (job) (last_over_time(kube_tasks_leader[1d])) unless on (job) kube_tasks_leader == 1)
            or absent_over_time(kube_tasks_leader[1d])
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No replica of {{ or $labels.job "any operator" }} is up and holds the Lease, so nothing runs.
