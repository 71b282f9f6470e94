# Emptiest node first.
scorers:
  - {plugin: headroom}
