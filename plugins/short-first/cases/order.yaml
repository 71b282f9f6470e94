cases:
  - name: the shortest goes first
    waiting:
      - {name: long, duration: 10h}
      - {name: hour, duration: 1h}
      - {name: short, duration: 5m}
      - {name: instant, duration: 0s}
    expect:
      order: [instant, short, hour, long]
      scores: {hour: 0, long: -2.3026, instant: 8.1887}
      reasons: {short: runs 5 min; has waited 0 s}

  - name: a day of waiting changes little, and four days outweigh any duration
    now: 2026-01-05T00:00:00Z
    waiting:
      - {name: new, duration: 1s, submitted_at: 2026-01-05T00:00:00Z}
      - {name: day, duration: 1h, submitted_at: 2026-01-04T00:00:00Z}
      - {name: old, duration: 30d, submitted_at: 2026-01-01T00:00:00Z}
    expect:
      order: [old, new, day]
      scores: {day: 0.0625}
      reasons: {old: has waited 96 h}

  - name: ageing can be quicker
    config: {ageing_hours: 0.5}
    now: 2026-01-01T01:00:00Z
    waiting:
      - {name: new, duration: 1s, submitted_at: 2026-01-01T01:00:00Z}
      - {name: old, duration: 1h, submitted_at: 2026-01-01T00:00:00Z}
    expect: {winner: old, scores: {old: 16}}

  - name: a workload with no duration counts as long, and ages like any other
    now: 2026-01-05T00:00:00Z
    waiting:
      - {name: known, duration: 12h}
      - {name: unknown}
      - {name: old, submitted_at: 2026-01-01T00:00:00Z}
    expect:
      order: [old, known, unknown]
      reasons: {unknown: counts as 24 h}

  - name: size counts if the config says so
    config: {size_exponent: 1}
    fleet: {nodes: [{name: n, capacity: {cpu: 100}}]}
    waiting:
      - {name: wide, duration: 1h, count: 50, requests: {cpu: 1}}
      - {name: narrow, duration: 2h, requests: {cpu: 1}}
    expect:
      winner: narrow
      scores: {wide: 0.6931}
      reasons: {wide: runs 1 h on 50% of the fleet}

  - name: ageing cannot be instant
    config: {ageing_hours: 0}
    waiting: [{name: job}]
    expect: {error: ageing_hours must be more than 0}
