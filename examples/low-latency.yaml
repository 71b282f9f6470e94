# The default policy, and also: prefer fast disks, and refuse slow ones.
extends: default
scorers:
  - plugin: formula
    name: disk
    config:
      score: 100 - 2 * node.metric.disk_ms
      veto: node.metric.disk_ms > 40
      range: [0, 100]
