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
      - alert: TaskFailed
        expr: increase(kube_tasks_ended_total{phase="Failed"}[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A {{ $labels.kind }} has failed. Its status names the pods.
      - alert: TaskStalled
        expr: kube_tasks_seconds_since_progress > 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: A {{ $labels.kind }} has finished no pod for a day.
      - alert: NoTaskSucceeded
        expr: time() - kube_tasks_last_success_timestamp_seconds > 8 * 24 * 3600
        labels: {severity: info}
        annotations:
          summary: No {{ $labels.kind }} has succeeded for over a week.
      - alert: CallbackGivenUp
        expr: increase(kube_tasks_callbacks_given_up_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A Job's result was not delivered. See the event DeliveryGivenUp.
      - alert: OperatorHasNoLeader
        expr: max by (job) (kube_tasks_leader) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.job }} holds the Lease, so nothing runs.
