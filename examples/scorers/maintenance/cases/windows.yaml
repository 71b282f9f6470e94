cases:
  - name: a long job avoids the nodes that go down before it ends
    now: 2026-01-10T20:00:00Z # a Saturday
    fleet: &fleet
      nodes:
        - {name: tonight, labels: {maintenance: "sun 02:00"}}
        - {name: tomorrow, labels: {maintenance: "sun 16:00"}}
        - {name: midweek, labels: {maintenance: "wed 02:00"}}
        - {name: now, labels: {maintenance: "sat 18:00"}}
        - {name: typo, labels: {maintenance: sunday}}
    workload: {name: train, kind: batch, duration: 8h}
    expect:
      winner: midweek
      scores: {tonight: veto, tomorrow: 50, midweek: 100, now: veto, typo: unknown}
      reasons: {tonight: would run 2 h into maintenance}

  - name: a service has no end, so it only shuns a window that is near
    now: 2026-01-10T20:00:00Z
    fleet: *fleet
    expect:
      scores: {tonight: 25, now: veto}
