# Mirrored machines that all run on one node. Try `billet status` and `billet rebalance` on it.
nodes:
  - {name: a, capacity: {cpu: 16, memory: 64Gi, disk: 1Ti}}
  - {name: b, capacity: {cpu: 16, memory: 64Gi, disk: 1Ti}}
  - {name: c, capacity: {cpu: 16, memory: 64Gi, disk: 1Ti}}
workloads:
  - name: vm
    count: 3
    requests: {cpu: 4, memory: 16Gi, disk: 200Gi}
    standby: {holds: [disk], reserves: [memory]}
allocations:
  - {workload: vm, node: a, standby: b}
  - {workload: vm, node: a, standby: b}
  - {workload: vm, node: a, standby: b}
