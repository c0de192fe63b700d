{{- if .Values.monitoring.enabled }}
{{- $metadata := dict "name" "podtask-operator" "namespace" .Release.Namespace }}
{{- with .Values.monitoring.labels }}{{ $_ := set $metadata "labels" . }}{{ end }}
{{ set (.Files.Get "monitoring/service-monitor.yaml" | fromYaml) "metadata" $metadata | toYaml }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ toJson $metadata }}
spec: {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}
