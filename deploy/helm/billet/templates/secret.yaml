{{- if not .Values.existingSecret }}
{{- $name := .Release.Name }}
{{- $namespace := .Release.Namespace }}
{{- $old := lookup "v1" "Secret" $namespace $name }}
# Made at the first install, and kept by each upgrade.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
data:
  {{- if $old }}
  {{- toYaml $old.data | nindent 2 }}
  {{- else }}
  {{- $authority := genCA $name 3650 }}
  {{- $hosts := list "localhost" (printf "%s.%s.svc" $name $namespace) (printf "*.%s-peers.%s.svc" $name $namespace) }}
  {{- $certificate := genSignedCert (printf "%s server" $name) (list "127.0.0.1") $hosts 3650 $authority }}
  {{- $admin := randAlphaNum 40 }}
  {{- $reader := randAlphaNum 40 }}
  {{- $tokens := list (dict "name" "admin" "roles" (list "admin") "token" $admin) (dict "name" "reader" "roles" (list "read") "token" $reader) }}
  ca.crt: {{ $authority.Cert | b64enc }}
  tls.crt: {{ $certificate.Cert | b64enc }}
  tls.key: {{ $certificate.Key | b64enc }}
  admin-token: {{ $admin | b64enc }}
  read-token: {{ $reader | b64enc }}
  tokens.yaml: {{ toJson (dict "tokens" $tokens) | b64enc }}
  {{- end }}
{{- end }}
