# Needs rbac.yaml, an image, and the Secret `billet`; see docs/tasks/kubernetes-extender.md.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: billet, namespace: billet}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 5Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: billet, namespace: billet}
spec:
  replicas: 1
  # A SQLite store takes one process at a time.
  strategy: {type: Recreate}
  selector: {matchLabels: {app: billet}}
  template:
    metadata: {labels: {app: billet}}
    spec:
      serviceAccountName: billet
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        # Otherwise each start opens the plugin cache to the group, and Billet does not use it.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: billet
          # Put your own here. It needs only the binary and a C library.
          image: registry.invalid/billet:0.1.0
          command: [billet]
          args:
            - serve
            - --kubernetes
            - --listen=0.0.0.0:7373
            - --store=/data/store
            - --tokens=/secrets/tokens.yaml
            - --tls-cert=/secrets/tls.crt
            - --tls-key=/secrets/tls.key
            - --scheduler-ca=/secrets/scheduler-ca.crt
          env: [{name: BILLET_CACHE, value: /data/cache}]
          ports: [{name: api, containerPort: 7373}]
          startupProbe: {httpGet: {path: /healthz, port: api, scheme: HTTPS}, periodSeconds: 2, failureThreshold: 150}
          livenessProbe: {httpGet: {path: /healthz, port: api, scheme: HTTPS}}
          readinessProbe: {httpGet: {path: /readyz, port: api, scheme: HTTPS}, periodSeconds: 2}
          resources: {requests: {cpu: 500m, memory: 512Mi}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: billet}}
        - {name: tmp, emptyDir: {}}
        - {name: secrets, secret: {secretName: billet}}
---
apiVersion: v1
kind: Service
metadata: {name: billet, namespace: billet}
spec:
  selector: {app: billet}
  ports: [{name: api, port: 7373, targetPort: api}]
