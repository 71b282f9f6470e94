# `billet plugin test` runs every file in this folder. `fleet` and `workload` are as in a fleet file.
cases:
  - name: the cooler node wins
    fleet:
      nodes:
        - {name: warm, metrics: {temp: 60}}
        - {name: cool, metrics: {temp: 20}}
    expect:
      winner: cool
      scores: {warm: 25, cool: 75}
      reasons: {cool: 20 °C}

  - name: a hot node is vetoed, and a silent one is unknown
    config: {limit: 70}
    fleet:
      nodes:
        - {name: hot, metrics: {temp: 75}}
        - {name: silent}
    expect:
      scores: {hot: veto, silent: unknown}

  - name: the limit must be above zero
    config: {limit: 0}
    expect:
      error: limit must be above 0
