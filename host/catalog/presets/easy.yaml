# EASY backfill: in order of submission. The first workload that is blocked reserves room, and those
# behind it may start if they do not delay it.
reserve_after: 0s
reservations: 1
backfill: true
scorers:
  - {plugin: binpack}
