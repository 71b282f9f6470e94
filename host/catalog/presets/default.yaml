# A cool, idle, roomy node with a good record, away from the workload's other replicas.
scorers:
  - {plugin: load}
  - {plugin: thermal}
  - {plugin: policy}
  - {plugin: feedback, config: {instability: 2, performance: 50}}
  - {plugin: headroom}
  - {plugin: spread, weight: 2}
  - {plugin: latency, kinds: [lockstep]}
