# The fewest added watts; of equals, the fullest node.
scorers:
  - {plugin: energy}
  - {plugin: binpack, weight: 0.01}
