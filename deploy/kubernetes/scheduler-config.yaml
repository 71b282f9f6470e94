# For kube-scheduler --config.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
# Otherwise Billet is offered only a sample of the nodes.
percentageOfNodesToScore: 100
extenders:
  # A scheduler on the host's network has no cluster DNS; give it the Service's address instead.
  - urlPrefix: https://billet.billet.svc:7373/v1/kubernetes
    # Billet decides. To blend its scores with the scheduler's own, use these in its place:
    #   filterVerb: filter
    #   prioritizeVerb: prioritize
    #   weight: 5
    filterVerb: choose
    # Otherwise pods may be evicted from a node that Billet then vetoes.
    preemptVerb: preempt
    nodeCacheCapable: true
    # With Billet down, pods are placed without it, and so without its vetoes. With false they wait,
    # and Billet's own pod then needs another scheduler.
    ignorable: true
    httpTimeout: 5s
    enableHTTPS: true
    tlsConfig:
      serverName: billet.billet.svc
      caFile: /etc/kubernetes/billet/ca.crt
      certFile: /etc/kubernetes/billet/scheduler.crt
      keyFile: /etc/kubernetes/billet/scheduler.key
