# The same scorer is written in each language. Its reason spells out an input of every shape.
cases:
  - name: every shape of input arrives
    fleet: &fleet
      nodes:
        - {name: full, devices: {gpu: 2}, labels: {zone: é}, sets: {images: [a, b]}, metrics: {temp: 40}}
        - {name: bare}
        - {name: hot, labels: {zone: z}, sets: {images: [c]}, metrics: {temp: 99}}
    workload: {name: w, priority: 7, job: shop, wants: {images: [x, y]}}
    expect:
      winner: full
      scores: {full: 49, bare: unknown, hot: veto}
      reasons:
        full: "full|é|shop|a,b|x,y|1,1"
        bare: "bare|-|shop||x,y|"
        hot: "hot|z|shop|c|x,y|"
  - name: a text that is the same for all may be unset
    fleet: *fleet
    expect: {reasons: {bare: "bare|-|-|||"}}
  - name: a log line does not disturb the score
    config: {act: log}
    fleet: {nodes: [{name: n, metrics: {temp: 1}}]}
    expect: {scores: {n: 51}}
  - name: a panic or an exception keeps its message
    config: {act: fail}
    fleet: *fleet
    expect: {error: no such luck}
  - name: an endless loop runs out of fuel
    config: {act: spin}
    fleet: *fleet
    expect: {error: out of fuel}
  - name: an input of the wrong shape is named
    config: {act: misread}
    fleet: *fleet
    expect: {error: input node.label.rack is a}
  - name: a misspelt input gets the nearest name
    config: {act: misspell}
    expect: {error: did you mean "node.metric.temp"}
  - name: an unknown setting is refused
    config: {akt: log}
    expect: {error: unknown field}
  - name: a setting of the wrong type is refused
    config: {act: 3}
    expect: {error: expected}
