{{- if .Values.policy }}
{{- range include "printed" (dict "root" . "kind" "ValidatingAdmissionPolicy") | fromJsonArray }}
{{- if $.Values.namespaces }}
{{- $own := printf "podtask-operator-%s." $.Release.Namespace }}
{{- $_ := set .metadata "name" (replace "podtask-operator." $own .metadata.name) }}
{{- end }}
---
{{ toYaml . }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: {{ .metadata.name }}}
spec:
  policyName: {{ .metadata.name }}
  validationActions: [Deny]
  {{- with $.Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
  {{- end }}
{{- end }}
{{- end }}
