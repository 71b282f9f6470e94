"""The generated client can read what the demo server answers."""

import importlib
import json
import pkgutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import httpx
import pytest
from billet_client import AuthenticatedClient, models
from billet_client.api import default

from live import CHECKOUT, TIMEOUT_S, BilletServer, wait_for

# One worker runs all of these, so that they share a server.
pytestmark = pytest.mark.xdist_group("client")

# The demo's own workloads come and go, so the tests name only those that they declare.
TOO_LARGE = {"requests": {"cpu": 100_000}, "job": "probe"}
SMALL = {"requests": {"cpu": 1}, "job": "probe"}
PROPOSED = {"name": "proposed", "count": 2, "requests": {"cpu": 1, "memory": "1Gi"}}
NODE = "a1-01"
ASSUME = {"down": ["a1-02"]}

OPERATIONS = [module.name for module in pkgutil.iter_modules(default.__path__)]
# The other two have tests of their own.
GETS = sorted(
    {name for name in OPERATIONS if name.startswith("get")} - {"get_advice", "get_events"}
)
GET_ARGUMENTS: dict[str, dict[str, Any]] = {
    "get_console_name": {"name": "main.js"},
    "get_jobs_name": {"name": "probe"},
    # Only a server that watches Kubernetes has these, so the model here is `Problem`.
    "get_kubernetes_observations": {"status": 404},
    "get_nodes_name": {"name": NODE},
    "get_nodes_name_condition": {"name": NODE},
    "get_plugins_name": {"name": "load"},
    "get_plugins_name_component": {"name": "load"},
    "get_policies_name": {"name": "default"},
    "get_policies_name_shadow": {"name": "default"},
    "get_policies_name_versions": {"name": "default"},
    "get_queues_name": {"name": "default"},
    "get_sources_name_allocations": {"name": "other"},
    "get_workloads_name": {"name": "large-1"},
    "get_workloads_name_precedence": {"name": "large-2", "other": "large-1"},
}
QUESTIONS = [
    ("post_placements", models.PlacementQuery, {"workloads": [PROPOSED], "explain": "all"}),
    ("post_placements", models.PlacementQuery, {"workloads": [PROPOSED | TOO_LARGE]}),
    ("post_placements", models.PlacementQuery, {"workloads": [], "assume": ASSUME}),
    ("post_why", models.Question, {"workload": "small", "node": NODE}),
    ("post_why", models.Question, {"workload": "large-1", "node": NODE}),
    ("post_capacity", models.CapacityQuery, {"workload": "small"}),
    ("post_capacity", models.CapacityQuery, {"workload": {"name": "x", "requests": {"cpu": 16}}}),
    (
        "post_capacity",
        models.CapacityQuery,
        {"workload": {"name": "x", "priority": 60, "requests": {"cpu": 16}}},
    ),
    ("post_status", models.StatusQuery, {"assume": ASSUME}),
    ("post_rebalance", models.RebalanceRequest, {"objective": "balance", "max_moves": 2}),
    ("post_rebalance", models.RebalanceRequest, {"objective": "policy", "max_moves": 2}),
    ("post_rebalance", models.RebalanceRequest, {"objective": "consolidate", "max_moves": 2}),
    ("post_rebalance", models.RebalanceRequest, {"objective": "room", "for": "large-1"}),
]


def connect(server: BilletServer) -> AuthenticatedClient:
    return AuthenticatedClient(server.url, token="none", timeout=httpx.Timeout(TIMEOUT_S))


@pytest.fixture(scope="module")
def client(tmp_path_factory: pytest.TempPathFactory) -> Iterator[AuthenticatedClient]:
    server = BilletServer(["--demo"], tmp_path_factory.mktemp("demo") / "server.log")
    try:
        client = connect(server)
        http = client.get_httpx_client()
        wait_for("the demo's shadow", lambda: http.get("/v1/policies/default/shadow").is_success)
        for name, spec in [("small", SMALL), ("large-1", TOO_LARGE), ("large-2", TOO_LARGE)]:
            http.put(f"/v1/workloads/{name}", json=spec).raise_for_status()
        mirrored = {"allocations": [{"workload": "theirs", "node": NODE, "requests": {"cpu": 1}}]}
        http.put("/v1/sources/other/allocations", json=mirrored).raise_for_status()
        yield client
    finally:
        server.stop()


def call(client: AuthenticatedClient, operation: str, status: int = 200, **arguments: Any) -> Any:
    """Calls a generated function, and checks that its model has kept the whole reply."""
    module = importlib.import_module(f"billet_client.api.default.{operation}")
    response = module.sync_detailed(client=client, **arguments)
    assert response.status_code == status, response.content
    if isinstance(response.parsed, bytes):
        assert response.parsed == response.content
    elif isinstance(response.parsed, str):
        assert response.parsed == response.content.decode()
    elif operation == "get_openapi_json":
        assert response.parsed == json.loads(response.content)
    else:
        assert response.parsed.to_dict().keys() == json.loads(response.content).keys()
        assert undescribed(response.parsed, operation) == []
    return response.parsed


def undescribed(value: Any, path: str) -> list[str]:
    """The fields under `value` that the reply has, and the OpenAPI document does not describe.

    The generated code raises no error for those. It puts them in `additional_properties`, or
    leaves a plain dictionary where it could not parse any model of a union.
    """
    if isinstance(value, list):
        return [found for item in value for found in undescribed(item, f"{path}[]")]
    if isinstance(value, dict):
        return [path]
    if not attrs.has(type(value)):
        return []
    fields = attrs.asdict(value, recurse=False)
    extra = fields.pop("additional_properties", {})
    found = []
    for name, field in fields.items():
        found += undescribed(field, f"{path}.{name}")
    # A map keeps its entries there too. It gives them a type, or else has no named fields.
    is_typed_map = type(value).__annotations__.get("additional_properties") != "dict[str, Any]"
    for name, field in extra.items():
        if is_typed_map:
            found += undescribed(field, f"{path}.{name}")
        elif fields:
            found.append(f"{path}.{name}")
    return found


def test_every_route_has_a_function(client: AuthenticatedClient) -> None:
    paths = call(client, "get_openapi_json")["paths"]
    described = {route["operationId"] for routes in paths.values() for route in routes.values()}
    assert set(OPERATIONS) == described


@pytest.mark.parametrize("operation", GETS)
def test_the_reply_to_a_get_parses(client: AuthenticatedClient, operation: str) -> None:
    arguments = GET_ARGUMENTS.get(operation, {})
    if operation == "get_decisions_id":
        arguments = {"id": call(client, "get_decisions", workload="small").decisions[0].id}
    assert call(client, operation, **arguments) is not None


def test_advice_parses(tmp_path: Path) -> None:
    # On the demo's fleet, a debug build needs half a minute for its advice.
    arguments: list[str | Path] = [CHECKOUT / "examples/thin.yaml", "--store", tmp_path / "store"]
    server = BilletServer(arguments, tmp_path / "server.log")
    try:
        assert call(connect(server), "get_advice").findings
    finally:
        server.stop()


def test_the_event_stream_can_be_read_as_text(client: AuthenticatedClient) -> None:
    assert "data: " in call(client, "get_events", oldest=True, follow=False)


def test_every_event_parses(client: AuthenticatedClient) -> None:
    lines = client.get_httpx_client().get("/v1/events?oldest&follow=false").text.split("\n")
    events = [line.removeprefix("data: ") for line in lines if line.startswith("data: ")]
    commits = [models.Commit.from_dict(json.loads(event)) for event in events]
    assert commits
    assert undescribed(commits, "commits") == []


@pytest.mark.parametrize(("operation", "model", "body"), QUESTIONS)
def test_the_answer_to_a_question_parses(
    client: AuthenticatedClient, operation: str, model: Any, body: dict[str, Any]
) -> None:
    answer = call(client, operation, body=model.from_dict(body))
    assert not isinstance(answer, models.Problem)
