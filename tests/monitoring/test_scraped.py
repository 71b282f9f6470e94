"""A real Prometheus scrapes the demo, and has data for the dashboard and the rules."""

import json
import math
import re
import socket
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import httpx
import pytest

from live import TIMEOUT_S, BilletServer, Program, wait_for
from shipped import DASHBOARD, PANELS, RULES, RULES_FILE

TARGETS = {
    f"{panel['title']} {target['refId']}": target for panel in PANELS for target in panel["targets"]
}


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


def scrape_job(name: str, server: BilletServer) -> dict[str, object]:
    return {"job_name": name, "static_configs": [{"targets": [f"127.0.0.1:{server.port}"]}]}


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory: pytest.TempPathFactory) -> Iterator[httpx.Client]:
    folder = tmp_path_factory.mktemp("prometheus")
    with ExitStack() as programs:
        demo = BilletServer(["--demo"], folder / "demo.log")
        programs.callback(demo.stop)
        # One series exists only while a policy's file is refused, and the demo has no such file.
        policy = folder / "policy.yaml"
        policy.write_text("scorers: [{plugin: spread}]")
        flags = ["--store", str(folder / "store"), "--policy", str(policy), "--watch"]
        from_file = BilletServer(flags, folder / "from-file.log")
        programs.callback(from_file.stop)
        policy.write_text("scorers: [{plugin: no-such-plugin}]")

        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(RULES_FILE)],
            "scrape_configs": [scrape_job("billet", demo), scrape_job("billet-file", from_file)],
        }
        (folder / "prometheus.yaml").write_text(json.dumps(config))
        address = f"127.0.0.1:{free_port()}"
        command = [
            "prometheus",
            # By default it listens on every address.
            f"--web.listen-address={address}",
            f"--config.file={folder / 'prometheus.yaml'}",
            f"--storage.tsdb.path={folder / 'data'}",
        ]
        program = Program(command, folder / "prometheus.log")
        programs.callback(program.stop)
        program.wait_for_log("Server is ready to receive web requests")
        with httpx.Client(base_url=f"http://{address}/api/v1", timeout=TIMEOUT_S) as client:
            wait_for("both scrapes", lambda: query(client, "count(billet_revision) == 2"))
            yield client


def ask(prometheus: httpx.Client, path: str, parameters: dict[str, str]) -> Any:
    response = prometheus.get(path, params=parameters)
    assert response.is_success, response.text
    return response.json()["data"]


def query(prometheus: httpx.Client, expression: str) -> list[dict[str, str]]:
    """The labels of each result that is a number. A quantile of no observations is not one."""
    results = ask(prometheus, "/query", {"query": expression})["result"]
    return [result["metric"] for result in results if math.isfinite(float(result["value"][1]))]


def test_the_fleet_variable_offers_each_job(prometheus: httpx.Client) -> None:
    [variable] = [entry for entry in DASHBOARD["templating"]["list"] if entry["name"] == "job"]
    [(series, label)] = re.findall(r"^label_values\((\w+), (\w+)\)$", variable["query"])
    values = ask(prometheus, f"/label/{label}/values", {"match[]": series})
    assert values == ["billet", "billet-file"]


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS.keys())
def test_a_dashboard_query_returns_data(prometheus: httpx.Client, target: dict[str, str]) -> None:
    expression = target["expr"].replace("$job", "billet").replace("$__rate_interval", "1m")
    results = wait_for(f"data for {expression}", lambda: query(prometheus, expression))
    legend_labels = set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"]))
    for labels in results:
        assert legend_labels <= labels.keys()


@pytest.mark.parametrize("rule", RULES, ids=[rule["alert"] for rule in RULES])
def test_the_series_of_a_rule_exist(prometheus: httpx.Client, rule: dict[str, Any]) -> None:
    selectors = re.findall(r"\b(billet_\w+|up)\b(\{.*?\})?", rule["expr"])
    assert selectors
    for name, matchers in selectors:
        # A healthy server has answered no request with an error, so any status will do.
        if name == "billet_request_seconds_count":
            matchers = '{status=~"[0-9]{3}"}'
        wait_for(f"the series {name}{matchers}", partial(query, prometheus, name + matchers))


def test_prometheus_evaluates_every_rule(prometheus: httpx.Client) -> None:
    def evaluated_rules() -> list[Any] | None:
        groups = ask(prometheus, "/rules", {})["groups"]
        rules = [rule for group in groups for rule in group["rules"]]
        return None if any(rule["health"] == "unknown" for rule in rules) else rules

    rules = wait_for("every rule to be evaluated", evaluated_rules)
    health = {rule["name"]: rule.get("lastError") or rule["health"] for rule in rules}
    assert health == {rule["alert"]: "ok" for rule in RULES}
