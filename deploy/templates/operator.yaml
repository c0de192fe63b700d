{{- range $kind := list "Service" "PodDisruptionBudget" }}
{{- $object := include "printed" (dict "root" $ "kind" $kind) | fromJsonArray | first }}
{{- $_ := set $object.metadata "namespace" $.Release.Namespace }}
---
{{ toYaml $object }}
{{- end }}

{{- $args := list "--listen=:8080" }}
{{- range .Values.namespaces }}{{ $args = append $args (print "--namespace=" .) }}{{ end }}
{{- $args = append $args (print "--lease-name=" (include "lease" .)) }}
{{- $args = append $args "--lease-duration=15s" }}
{{- $args = append $args (printf "--shutdown-timeout=%ds" (int .Values.shutdownSeconds)) }}
{{- range $feature, $isOn := .Values.allow }}
{{- if $isOn }}{{ $args = append $args (print "--allow-" $feature) }}{{ end }}
{{- end }}
{{- if .Values.podProxy }}{{ $args = append $args "--pod-proxy" }}{{ end }}

{{- $deployment := include "printed" (dict "root" . "kind" "Deployment") | fromJsonArray | first }}
{{- $_ := set $deployment.metadata "namespace" .Release.Namespace }}

{{- $pod := $deployment.spec.template.spec }}
{{- $_ := set $pod "terminationGracePeriodSeconds" (add .Values.shutdownSeconds 5) }}
{{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
{{- if $value }}{{ $_ := set $pod $field $value }}{{ end }}
{{- end }}

{{- $container := first $pod.containers }}
{{- $_ := set $container "image" (required "set image to the operator's image" .Values.image) }}
{{- $_ := set $container "args" $args }}
{{- $_ := set $container "resources" .Values.resources }}
{{- if .Values.assignedUser }}{{ $_ := unset $container.securityContext "runAsUser" }}{{ end }}
---
{{ toYaml $deployment }}
