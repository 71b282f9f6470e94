apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {{- include "billet.labels" . | nindent 4 }}
  ports: [{name: api, port: 7373, targetPort: api}]
{{- if .Values.postgres.urlSecret }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-peers
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "billet.labels" . | nindent 4 }}
  ports: [{name: api, port: 7373, targetPort: api}]
{{- end }}
