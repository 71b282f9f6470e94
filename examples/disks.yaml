# Four nodes for low-latency.yaml to choose among. One reports no disk latency.
nodes:
  - {name: a, capacity: {cpu: 8}, metrics: {cpu_load: 5, temp: 50, disk_ms: 55}}
  - {name: b, capacity: {cpu: 8}, metrics: {cpu_load: 10, temp: 50, disk_ms: 20}}
  - {name: c, capacity: {cpu: 8}, metrics: {cpu_load: 30, temp: 50, disk_ms: 2.5}}
  - {name: d, capacity: {cpu: 8}, metrics: {cpu_load: 10, temp: 50}}
workloads:
  - {name: db, requests: {cpu: 2}}
