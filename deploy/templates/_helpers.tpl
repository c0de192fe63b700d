{{/* The objects of operator.yaml that have this kind, as JSON. The chart takes rules and policies from them. */}}
{{- define "printed" -}}
{{- $found := list -}}
{{- range splitList "\n---\n" (.root.Files.Get "operator.yaml") -}}
{{- $object := fromYaml . -}}
{{- if eq $object.kind $.kind }}{{ $found = append $found $object }}{{ end -}}
{{- end -}}
{{- toJson $found -}}
{{- end -}}

{{/* Installations that watch different namespaces elect a leader each. */}}
{{- define "lease" -}}
podtask-operator{{ with .Values.namespaces }}-{{ sortAlpha (deepCopy .) | join "," | sha256sum | trunc 16 }}{{ end }}
{{- end -}}

{{/* A role with its binding. Without a namespace it holds in all. */}}
{{- define "grant" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
rules: {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: podtask-operator, namespace: {{ quote .root.Release.Namespace }}}
{{- end -}}

{{/* The rights that the values add. */}}
{{- define "optional-rules" -}}
{{- if .Values.allow.exec }}
- {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
{{- end }}
{{- if .Values.allow.jobs }}
- {apiGroups: [batch], resources: [jobs], verbs: [get, create, patch]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [list]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
{{- end }}
{{- if .Values.allow.secrets }}
- {apiGroups: [""], resources: [secrets], verbs: [get]}
{{- end }}
{{- if .Values.podProxy }}
- {apiGroups: [""], resources: [pods/proxy], verbs: [get, create, update, patch, delete]}
{{- end }}
{{- end -}}
