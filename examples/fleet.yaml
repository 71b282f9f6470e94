# Five nodes in two zones, and two workloads to place.
nodes:
  - name: a1
    capacity: {cpu: 16, memory: 64Gi}
    labels: {zone: a, os: linux, policy: preferred}
    metrics: {cpu_load: 15, temp: 61}
  - name: a2
    capacity: {cpu: 16, memory: 64Gi}
    labels: {zone: a, os: linux}
    metrics: {cpu_load: 5, temp: 78}
  - name: b1
    capacity: {cpu: 32, memory: 128Gi}
    devices: {gpu: 2}
    labels: {zone: b, os: linux}
    metrics: {cpu_load: 35, temp: 48}
  - name: b2
    capacity: {cpu: 4, memory: 3584Mi}
    labels: {zone: b, os: linux}
    metrics: {cpu_load: 2, temp: 40}
  - name: b3
    capacity: {cpu: 16, memory: 64Gi}
    labels: {zone: b, os: windows}
    metrics: {cpu_load: 1, temp: 39}

workloads:
  - name: api
    count: 2
    priority: 80
    requests: {cpu: 2, memory: 4Gi}
    constraints: [{attribute: os, operator: "=", value: linux}]
    spread: [{attribute: zone}]
  - name: embed
    kind: batch
    requests: {cpu: 4, memory: 16Gi, gpu: 0.5}
