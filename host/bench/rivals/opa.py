"""OPA, evaluating the `cool` formula over the same nodes."""

import json
import shutil
from pathlib import Path

from .harness import Json, output
from .standard import Standard, amount

RESOURCES = ("cpu", "memory")


def mean_decision_us(standard: Standard) -> float:
    folder, fleet, request = standard.folder, standard.fleet, standard.workloads["request"]
    nodes: dict[str, Json] = {
        it["name"]: {key: it[key] for key in ("name", "labels", "metrics")}
        | {"open": "eligible" not in it and "taints" not in it}
        | {"free": {resource: amount(it["capacity"][resource]) for resource in RESOURCES}}
        for it in fleet["nodes"]
    }
    requests = {it["name"]: it["requests"] for it in fleet["workloads"]}
    for it in fleet["allocations"]:
        for resource in RESOURCES:
            nodes[it["node"]]["free"][resource] -= amount(requests[it["workload"]][resource])
    asked = {resource: amount(request["requests"][resource]) for resource in RESOURCES}
    asked |= {"constraint": request["constraints"][0], "affinity": request["affinities"][0]}
    data = {"nodes": [*nodes.values()], "profiles": {it["node"]: it for it in fleet["profiles"]}}
    for name, value in {"data": data, "input": asked, "request": {"workloads": [request]}}.items():
        (folder / f"{name}.json").write_text(json.dumps(value))
    shutil.copy(Path(__file__).with_name("cool.rego"), folder)

    arguments = "--data cool.rego --data data.json --input input.json --format json data.cool.best"
    total, _ = json.loads(output(f"opa eval {arguments}", folder))["result"][0]["expressions"][0][
        "value"
    ]
    answer = json.loads(
        output(f"billet place {standard.file} request.json --policy cool --json", folder)
    )
    (ours,) = (it["total"] for it in answer["placements"] if it["workload"] == request["name"])
    if abs(total - ours) > 1e-6:
        raise RuntimeError(f"OPA's best total is {total}, and Billet's is {ours}")
    result = json.loads(output(f"opa bench {arguments}", folder))
    return float(result["T"] / result["N"] / 1e3)
