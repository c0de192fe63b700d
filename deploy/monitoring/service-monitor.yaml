apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: podtask-operator
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: podtask-operator}
  endpoints:
    - port: metrics
