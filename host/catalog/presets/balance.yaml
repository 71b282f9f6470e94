# The node that leaves the fleet most evenly loaded.
scorers:
  - {plugin: balance}
