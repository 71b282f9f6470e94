cases:
  - name: holding the large image counts for more than holding the small one
    config: {sizes_mb: {model: 1500}}
    fleet:
      nodes:
        - {name: has-proxy, sets: {images: ["proxy:2", "db:16"]}}
        - {name: has-model, sets: {images: ["model:7"]}}
        - {name: has-old-model, sets: {images: ["model:6"]}}
    workload: {name: chat, wants: {images: ["model:7", "proxy:2"]}}
    expect:
      winner: has-model
      scores: {has-model: 90, has-proxy: 25, has-old-model: 15}
      reasons: {has-model: "must pull proxy:2 (200 MB)"}

  - name: a workload that names no image is at home anywhere
    fleet: {nodes: [{name: bare}]}
    expect: {scores: {bare: 100}, reasons: {bare: nothing to pull}}
