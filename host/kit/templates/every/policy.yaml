# Try it with `billet place FLEET --policy policy.yaml`; go live with `billet policy apply policy.yaml`.
scorers:
  - plugin: ./my-scorer.wasm
    config: {limit: 80}
