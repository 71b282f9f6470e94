image:
  # No image is published. Build one with `cargo xtask image`, push it, and name it here.
  repository: ""
  # The chart's appVersion, if empty.
  tag: ""
  pullSecrets: []

# Pods with this `spec.schedulerName` are Billet's.
schedulerName: billet

# Only compare the default scheduler's choices with Billet's. It is then given no right to write.
observe: false

# One copy leads, and the others stand by.
replicas: 2

# Policies by name, each as in a policy file. `default` is the preset `kubernetes` unless it is here.
policies: {}

# Components by name, in base64, for the policies to name. Together they must stay under 1 MiB.
plugins: {}

# Queues, each as in a fleet file.
queues: []

# Mark Volcano's PodGroups as admitted. Leave it off if Volcano's own scheduler runs here too.
admitPodGroups: false
# Have `billet node drain` evict the pods that name this scheduler, and bind their replacements elsewhere.
drainPods: false

postgres:
  # A Secret whose key `url` is a postgres:// URL. Without one, each copy's store is temporary.
  urlSecret: ""

prometheus:
  # Where to read the nodes' load and temperature.
  url: ""

# A Secret with `tokens.yaml`, `tls.crt`, `tls.key` and `ca.crt`. The chart makes one if this is empty.
existingSecret: ""

extraArgs: []

resources:
  requests: {cpu: 500m, memory: 512Mi}

nodeSelector: {}
tolerations: []
