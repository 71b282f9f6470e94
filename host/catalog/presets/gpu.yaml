# Leaves GPUs usable by the kinds of request that the fleet gets.
scorers:
  - {plugin: fragmentation}
