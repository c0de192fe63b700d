{{- /* They are templates so that an upgrade reaches them. To delete them would delete every task. */}}
{{- if .Values.crds }}
{{- range splitList "\n---\n" (.Files.Get "crds.yaml") }}
{{- $crd := fromYaml . }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
