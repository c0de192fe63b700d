# A ServiceMonitor and the alerts, for the Prometheus Operator.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rule.yaml
  - service-monitor.yaml
