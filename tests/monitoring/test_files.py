"""What must hold of the rules and the dashboard, and promtool does not check."""

import re
from pathlib import Path

from ruamel.yaml import YAML

from live import CHECKOUT
from shipped import DASHBOARD, PANELS, RULES

ALERTS = {rule["alert"] for rule in RULES}
GRID_COLUMNS = 24


def test_every_rule_has_a_firing_case_and_a_quiet_one() -> None:
    cases = YAML(typ="safe").load(Path(__file__).with_name("alert-cases.yaml"))["tests"]
    checks = [check for case in cases for check in case["alert_rule_test"]]
    assert {check["alertname"] for check in checks if check["exp_alerts"]} == ALERTS
    assert {check["alertname"] for check in checks if not check["exp_alerts"]} == ALERTS


def test_every_rule_has_a_severity_a_summary_and_an_action() -> None:
    for rule in RULES:
        assert rule["labels"]["severity"] in ("critical", "warning", "info"), rule
        assert rule["annotations"]["summary"], rule
        assert rule["annotations"]["action"], rule


def test_the_manual_lists_every_rule_with_its_severity() -> None:
    page = (CHECKOUT / "docs/tasks/monitoring.md").read_text()
    listed = re.findall(r"^\| `(Billet\w+)` \| (\w+) \|", page, re.MULTILINE)
    assert listed == [(rule["alert"], rule["labels"]["severity"]) for rule in RULES]


def test_every_panel_reads_the_chosen_fleet_from_the_chosen_data_source() -> None:
    variables = {variable["name"]: variable["type"] for variable in DASHBOARD["templating"]["list"]}
    assert variables == {"datasource": "datasource", "job": "query"}
    for panel in PANELS:
        assert panel["datasource"]["uid"] == "${datasource}", panel["title"]
        assert panel["targets"], panel["title"]
        for target in panel["targets"]:
            assert not re.search(r'billet_\w+\b(?!\{job="\$job")', target["expr"]), target


def test_panels_have_their_own_ids_and_do_not_overlap() -> None:
    ids = [panel["id"] for panel in DASHBOARD["panels"]]
    assert len(set(ids)) == len(ids)
    taken: set[tuple[int, int]] = set()
    for panel in DASHBOARD["panels"]:
        x, y, width, height = (panel["gridPos"][key] for key in "xywh")
        assert x + width <= GRID_COLUMNS, panel["title"]
        cells = {(column, row) for column in range(x, x + width) for row in range(y, y + height)}
        assert not cells & taken, panel["title"]
        taken |= cells
