# As `default`, but a pod that fits nowhere preempts pods of lower priority.
preemption: true
scorers:
  - {plugin: load}
  - {plugin: thermal}
  - {plugin: policy}
  - {plugin: feedback, config: {instability: 2, performance: 50}}
  - {plugin: headroom}
  - {plugin: spread, weight: 2}
  - {plugin: latency, kinds: [lockstep]}
