# As `default`, with what kube-scheduler adds: preemption, running pods' preferences, and images.
preemption: true
scorers:
  - {plugin: load}
  - {plugin: thermal}
  - {plugin: policy}
  - {plugin: feedback, config: {instability: 2, performance: 50}}
  - {plugin: headroom}
  - {plugin: spread, weight: 2}
  - {plugin: latency, kinds: [lockstep]}
  - {plugin: neighbours}
  # Light, so that an image does not outweigh load or spreading.
  - {plugin: cached, weight: 0.1}
