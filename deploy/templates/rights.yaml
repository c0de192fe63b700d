{{- $home := .Release.Namespace }}
{{- $clusterRoles := include "printed" (dict "root" . "kind" "ClusterRole") | fromJsonArray }}
{{- $rules := include "optional-rules" . | fromYamlArray }}
{{- $nodes := list }}
{{- range (first $clusterRoles).rules }}
{{- if and $.Values.namespaces (has "nodes" .resources) }}
{{- $nodes = append $nodes . }}
{{- else if or $.Values.policy (not (has "operate" .verbs)) }}
{{- $rules = append $rules . }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: podtask-operator, namespace: {{ quote $home }}}

{{- range default (list "") .Values.namespaces }}
{{- include "grant" (dict "root" $ "name" "podtask-operator" "namespace" . "rules" $rules) }}
{{- end }}

{{- if and $nodes .Values.nodeZones }}
{{- include "grant" (dict "root" $ "name" (printf "podtask-operator-%s-nodes" $home) "rules" $nodes) }}
{{- end }}

{{- /* The Leases of pools and of the leader. */}}
{{- range include "printed" (dict "root" . "kind" "Role") | fromJsonArray }}
{{- range .rules }}
{{- if .resourceNames }}{{ $_ := set . "resourceNames" (list (include "lease" $)) }}{{ end }}
{{- end }}
{{- include "grant" (dict "root" $ "name" .metadata.name "namespace" $home "rules" .rules) }}
{{- end }}

{{- /* These let the built-in role `edit` read tasks and their output. */}}
{{- if not .Values.namespaces }}
{{- range rest $clusterRoles }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
