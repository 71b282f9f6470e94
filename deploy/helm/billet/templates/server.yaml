{{- $name := .Release.Name }}
{{- $isShared := .Values.postgres.urlSecret }}
apiVersion: apps/v1
# Servers that share a store forward writes to each other, and so need names that a certificate covers.
kind: {{ if $isShared }}StatefulSet{{ else }}Deployment{{ end }}
metadata:
  name: {{ $name }}
spec:
  replicas: {{ .Values.replicas }}
  {{- if $isShared }}
  serviceName: {{ $name }}-peers
  podManagementPolicy: Parallel
  {{- end }}
  selector:
    matchLabels: {{- include "billet.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "billet.labels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      priorityClassName: {{ include "billet.clusterName" . }}
      # Kubernetes would otherwise set variables such as BILLET_PORT for each Service.
      enableServiceLinks: false
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      imagePullSecrets:
        {{- range .Values.image.pullSecrets }}
        - name: {{ quote . }}
        {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "billet.labels" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: billet
          {{- $repository := required "set image.repository to where you have pushed the image" .Values.image.repository }}
          image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          args:
            - serve
            - --kubernetes
            {{- if .Values.observe }}
            - --observe
            {{- else }}
            - --scheduler-name={{ .Values.schedulerName }}
            {{- if .Values.admitPodGroups }}
            - --admit-pod-groups
            {{- end }}
            {{- if .Values.drainPods }}
            - --drain-pods
            {{- end }}
            {{- end }}
            - --listen=0.0.0.0:7373
            - --policy=/etc/billet/policies
            - --queues=/etc/billet/queues/queues.yaml
            - --watch
            - --tokens=/etc/billet/secret/tokens.yaml
            - --tls-cert=/etc/billet/secret/tls.crt
            - --tls-key=/etc/billet/secret/tls.key
            {{- if $isShared }}
            - --advertise=https://$(POD_NAME).{{ $name }}-peers.{{ .Release.Namespace }}.svc:7373
            - --forward-ca=/etc/billet/secret/ca.crt
            {{- else }}
            - --store=/tmp/store
            {{- end }}
            {{- with .Values.prometheus.url }}
            - {{ printf "--prometheus=%s" . | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: BILLET_CACHE, value: /tmp/cache}
            {{- if $isShared }}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: BILLET_STORE, valueFrom: {secretKeyRef: {name: {{ quote $isShared }}, key: url}}}
            {{- end }}
          ports: [{name: api, containerPort: 7373}]
          startupProbe:
            httpGet: {path: /healthz, port: api, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: api, scheme: HTTPS}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: api, scheme: HTTPS}
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: policies, mountPath: /etc/billet/policies, readOnly: true}
            - {name: queues, mountPath: /etc/billet/queues, readOnly: true}
            - {name: secret, mountPath: /etc/billet/secret, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: policies, configMap: {name: {{ $name }}-policies}}
        - {name: queues, configMap: {name: {{ $name }}-queues}}
        - {name: secret, secret: {secretName: {{ .Values.existingSecret | default $name | quote }}}}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "billet.clusterName" . }}
description: Billet's own pods, which other pods depend on to be scheduled.
# The highest that a class may have, outside of Kubernetes' own two.
value: 1000000000
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "billet.labels" . | nindent 6 }}
