cases:
  - name: the least time to spare goes first
    now: 2026-01-01T06:00:00Z
    waiting:
      - {name: report, duration: 1h, labels: {due_hours: "8"}, submitted_at: 2026-01-01T00:00:00Z}
      - {name: build, duration: 1h, labels: {due_hours: "4"}, submitted_at: 2026-01-01T06:00:00Z}
      - {name: other, duration: 2h}
    expect:
      order: [report, build, other]
      scores: {report: -1, build: -3, other: -70}
      reasons: {report: 1.0 h to spare}

  - name: a label that is not a number counts as none
    waiting: [{name: job, labels: {due_hours: soon}}]
    expect: {scores: {job: -72}}
