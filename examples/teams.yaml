# Two teams on a full fleet. Try it with --now 2026-01-05T10:00:00Z.
nodes:
  - {name: g1, capacity: {cpu: 32}, devices: {gpu: 4}}
  - {name: g2, capacity: {cpu: 32}, devices: {gpu: 4}}

queues:
  - {name: research, weight: 2, guaranteed: {gpu: 4}}
  - {name: vision, parent: research}
  - {name: analytics, limit: {gpu: 8}}

workloads:
  - {name: etl, queue: analytics, kind: batch, requests: {cpu: 8, gpu: 4}, duration: 2h}
  - {name: embed, queue: analytics, kind: batch, requests: {cpu: 8, gpu: 2}, duration: 6h}
  - {name: label, queue: vision, kind: batch, requests: {cpu: 4, gpu: 2}, duration: 8h}
  - {name: report, queue: analytics, kind: batch, requests: {cpu: 4, gpu: 2}, duration: 30m}
  - {name: train, queue: vision, kind: batch, requests: {cpu: 16, gpu: 4}, duration: 4h}

allocations:
  - {workload: etl, node: g1, placed_at: 2026-01-05T09:00:00Z}
  - {workload: embed, node: g2, placed_at: 2026-01-05T08:00:00Z}
  - {workload: label, node: g2, placed_at: 2026-01-05T09:30:00Z}
