cases:
  - name: the node with the least left wins
    fleet:
      nodes:
        - {name: large, capacity: {cpu: 128}, devices: {gpu: 8}}
        - {name: small, capacity: {cpu: 32}, devices: {gpu: 2}}
    workload: {name: train, requests: {cpu: 16, gpu: 1}}
    expect:
      winner: small
      scores: {large: 12.5, small: 87.5}
      reasons: {small: leaves 16 cpu and 1 gpu}
  - name: the largest node has some of each
    config: {gpu: 0}
    expect: {error: more than 0}
