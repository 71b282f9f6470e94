scorers:
  - {plugin: ./best-fit.wasm}
