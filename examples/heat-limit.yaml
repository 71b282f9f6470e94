# Pack tightly, but never on a node that the new load would take past 75 °C.
max_metric_age: 2m
scorers:
  - {plugin: binpack, weight: 2}
  - plugin: thermal
    name: heat
    config: {limit: 75, degrees_per_percent: 0.3}
    unknown: exclude
