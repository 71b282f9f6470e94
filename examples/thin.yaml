# Six thinly used nodes in two racks, and a job that waits for a whole one.
nodes:
  - {name: a1, capacity: {cpu: 16}, labels: {rack: a}, power: {idle: 120, full: 400}}
  - {name: a2, capacity: {cpu: 16}, labels: {rack: a}, power: {idle: 120, full: 400}}
  - {name: a3, capacity: {cpu: 16}, labels: {rack: a}, power: {idle: 120, full: 400}}
  - {name: a4, capacity: {cpu: 16}, labels: {rack: a}, power: {idle: 120, full: 400}}
  - {name: b1, capacity: {cpu: 16}, labels: {rack: b}, power: {idle: 120, full: 400}}
  - {name: b2, capacity: {cpu: 16}, labels: {rack: b}, power: {idle: 120, full: 400}}
workloads:
  - {name: web, count: 4, requests: {cpu: 4}, spread: [{attribute: rack}]}
  - {name: queue, count: 2, requests: {cpu: 6}, anti_affinity: [{attribute: node.name}]}
  - {name: db, requests: {cpu: 8}, do_not_move: its disk is local}
  - {name: train, requests: {cpu: 14}}
allocations:
  - {workload: web, node: a1}
  - {workload: web, node: a2}
  - {workload: web, node: b1}
  - {workload: web, node: b2}
  - {workload: queue, node: a3}
  - {workload: queue, node: b1}
  - {workload: db, node: a4}
