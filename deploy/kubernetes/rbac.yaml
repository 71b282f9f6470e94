# Billet only reads. kube-scheduler does the binding, and writes the events.
apiVersion: v1
kind: Namespace
metadata:
  name: billet
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: billet, namespace: billet}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: billet}
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: billet}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: billet}
subjects: [{kind: ServiceAccount, name: billet, namespace: billet}]
