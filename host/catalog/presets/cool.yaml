# By telemetry, labels and record alone.
scorers:
  - {plugin: load}
  - {plugin: thermal}
  - {plugin: policy}
  - {plugin: feedback}
