cases:
  - name: the cleanest region wins
    fleet: &regions
      nodes:
        - {name: oslo, capacity: {cpu: 16}, labels: {region: eu-north}, metrics: {carbon: 40}}
        - {name: ohio, capacity: {cpu: 16}, labels: {region: us-east}, metrics: {carbon: 600}}
        - {name: edge, capacity: {cpu: 16}}
    workload: {name: render, requests: {cpu: 8}}
    expect:
      winner: oslo
      scores: {oslo: 95, ohio: 25, edge: unknown}
      reasons: {ohio: "600 g/kWh in us-east, about 48.0 g an hour"}

  - name: a green workload runs only where the grid is known to be clean
    fleet: *regions
    workload: {name: render, labels: {carbon: green}}
    expect:
      scores: {oslo: 95, ohio: veto, edge: veto}
