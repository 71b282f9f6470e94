{{- define "billet.labels" -}}
app.kubernetes.io/name: billet
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* For the objects that are in no namespace, and so must differ between installations. */}}
{{- define "billet.clusterName" -}}
{{ .Release.Namespace }}-{{ .Release.Name }}
{{- end }}
