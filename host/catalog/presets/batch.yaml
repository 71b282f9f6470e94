# As `easy`, but short and small workloads go first, until others have waited for days.
reserve_after: 0s
reservations: 1
backfill: true
order:
  - {plugin: short-first, config: {size_exponent: 0.33}}
scorers:
  - {plugin: binpack}
