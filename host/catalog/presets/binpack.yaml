# Fullest node first.
scorers:
  - {plugin: binpack}
