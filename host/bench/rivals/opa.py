"""OPA, evaluating the `cool` formula over the same nodes."""

import json
import shutil
from pathlib import Path

from .harness import Json, output
from .standard import Standard, amount

RESOURCES = ("cpu", "memory")


def _node(node: Json) -> Json:
    """Flat, and with what is free worked out, so that OPA has only the formula to do."""
    return (
        {"name": node["name"], "open": "eligible" not in node and "taints" not in node}
        | {"thermal": 0, "instability": 0}
        | {resource: amount(node["capacity"][resource]) for resource in RESOURCES}
        | node["labels"]
        | node["metrics"]
    )


def mean_decision_us(standard: Standard) -> float:
    folder, fleet, request = standard.folder, standard.fleet, standard.workloads["request"]
    nodes = {it["name"]: _node(it) for it in fleet["nodes"]}
    requests = {it["name"]: it["requests"] for it in fleet["workloads"]}
    for it in fleet["allocations"]:
        for resource in RESOURCES:
            nodes[it["node"]][resource] -= amount(requests[it["workload"]][resource])
    for it in fleet["profiles"]:
        nodes[it["node"]] |= {key: it[key] for key in ("thermal", "instability")}
    asked: Json = {resource: amount(request["requests"][resource]) for resource in RESOURCES}
    asked |= {"constraint": request["constraints"][0], "affinity": request["affinities"][0]}
    data = {"nodes": [*nodes.values()]}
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
    result = json.loads(output(f"opa bench --optimize-store-for-read-speed {arguments}", folder))
    return float(result["T"] / result["N"] / 1e3)
