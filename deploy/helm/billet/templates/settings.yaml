# The pods watch these files, so a change takes effect without a restart.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-policies
data:
  {{- range $name, $policy := .Values.policies }}
  {{ printf "%s.yaml" $name | quote }}: {{ toYaml $policy | quote }}
  {{- end }}
binaryData:
  {{- range $name, $component := .Values.plugins }}
  {{ printf "%s.wasm" $name | quote }}: {{ nospace $component | quote }}
  {{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-queues
data:
  queues.yaml: {{ toYaml (dict "queues" .Values.queues) | quote }}
