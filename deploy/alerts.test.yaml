# promtool test rules deploy/alerts.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: one operator loses all its replicas, and another only its leader for a moment
    interval: 1m
    input_series:
      - {series: 'kube_tasks_leader{job="db", instance="a"}', values: 1x10 stale}
      - {series: 'kube_tasks_leader{job="db", instance="b"}', values: 0x10 stale}
      - {series: 'kube_tasks_leader{job="cache", instance="a"}', values: 1x10 stale}
      - {series: 'kube_tasks_leader{job="cache", instance="b"}', values: 0x12 1x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: OperatorHasNoLeader}
      - eval_time: 20m
        alertname: OperatorHasNoLeader
        exp_alerts:
          - exp_labels: {job: db, severity: critical}
            exp_annotations: {summary: 'No replica of db is up and holds the Lease, so nothing runs.'}

  - name: no replica has ever come up
    interval: 1m
    alert_rule_test:
      - eval_time: 10m
        alertname: OperatorHasNoLeader
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: 'No replica of any operator is up and holds the Lease, so nothing runs.'}

  - name: a task that has waited ten days for its window, and a monthly schedule, raise nothing
    interval: 1m
    input_series:
      - {series: 'kube_tasks_leader{job="db"}', values: 1x60}
      - {series: 'kube_tasks_tasks{kind="Chore", phase="Running"}', values: 1x60}
      - {series: 'kube_tasks_tasks{kind="Chore", phase="Blocked"}', values: 0x60}
      - {series: 'kube_tasks_seconds_stalled{kind="Chore"}', values: 0x60}
      - {series: 'kube_tasks_last_success_timestamp_seconds{kind="Chore"}', values: -2000000+0x60}
      - {series: 'kube_tasks_schedule_next_tick_timestamp_seconds{schedule="monthly"}', values: 600000x60}
    promql_expr_test:
      - {eval_time: 1h, expr: ALERTS}

  - name: each kind of trouble raises its own alert, and a failure is forgotten after half an hour
    interval: 1m
    input_series:
      - {series: 'kube_tasks_leader{job="db"}', values: 1x60}
      - {series: 'kube_tasks_tasks{kind="Chore", phase="Blocked"}', values: 1x60}
      - {series: 'kube_tasks_seconds_stalled{kind="Chore"}', values: 90000x60}
      - series: 'kube_tasks_last_failure_timestamp_seconds{kind="Chore", task_namespace="shop", schedule="nightly"}'
        values: _x10 600x50
      - {series: 'kube_tasks_schedule_next_tick_timestamp_seconds{schedule="nightly"}', values: 60x60}
      - {series: 'kube_tasks_schedule_ticks_total{outcome="skipped"}', values: 0x10 1x50}
      - {series: 'kube_tasks_agent_runs_total{outcome="failed"}', values: 0x10 1x50}
      - {series: kube_tasks_callbacks_given_up_total, values: 0x10 1x50}
    promql_expr_test:
      - eval_time: 20m
        expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        exp_samples: [{labels: '{}', value: 7}]
    alert_rule_test:
      - eval_time: 20m
        alertname: TaskFailed
        exp_alerts:
          - exp_labels: {kind: Chore, task_namespace: shop, schedule: nightly, severity: warning}
            exp_annotations: {summary: A Chore in shop has failed. Its status names the pods.}
      - {eval_time: 45m, alertname: TaskFailed}

  - name: a pod that two operators report as left out raises one alert, until it is put back
    interval: 1m
    input_series:
      - {series: 'kube_tasks_pods_left_out{job="db", task_namespace="shop"}', values: 1x20 stale}
      - {series: 'kube_tasks_pods_left_out{job="podtask", task_namespace="shop"}', values: 1x20 stale}
    alert_rule_test:
      - {eval_time: 4m, alertname: PodLeftOut}
      - eval_time: 10m
        alertname: PodLeftOut
        exp_alerts:
          - exp_labels: {task_namespace: shop, severity: warning}
            exp_annotations:
              summary: A task has left a pod in shop out of service, which holds disruptive work.
              description: >-
                List the pods with `kubectl task put-back -n shop`,
                and follow "A pod is left out" in docs/troubleshooting.md.
      - {eval_time: 22m, alertname: PodLeftOut}

  - name: a drain that is held for ten minutes raises an alert, until it ends
    interval: 1m
    input_series:
      - {series: 'kube_tasks_drain_held_since_timestamp_seconds{kind="Db", task_namespace="shop", owner="db"}', values: _x4 300x20 stale}
    alert_rule_test:
      - {eval_time: 14m, alertname: NodeDrainHeld}
      - eval_time: 16m
        alertname: NodeDrainHeld
        exp_alerts:
          - exp_labels: {kind: Db, task_namespace: shop, owner: db, severity: warning}
            exp_annotations:
              summary: A pod of Db shop/db has held a node's drain for ten minutes.
              description: Its condition NodeDrainProgressing says why. Follow "A drain that is held" in docs/node-drains.md.
      - {eval_time: 27m, alertname: NodeDrainHeld}

  - name: a schedule whose success is overdue raises an alert, until it has one
    interval: 1m
    input_series:
      - {series: 'kube_tasks_schedule_success_due_timestamp_seconds{kind="Nightly", task_namespace="shop", schedule="backup"}', values: 600x39 90000x20}
    alert_rule_test:
      - {eval_time: 24m, alertname: ScheduleMissesSuccess}
      - eval_time: 26m
        alertname: ScheduleMissesSuccess
        exp_alerts:
          - exp_labels: {kind: Nightly, task_namespace: shop, schedule: backup, severity: warning}
            exp_annotations:
              summary: The schedule shop/backup has not succeeded when it should have.
              description: Its last task has failed or has not ended, or the schedule is invalid. kubectl task describe says which.
      - {eval_time: 42m, alertname: ScheduleMissesSuccess}
