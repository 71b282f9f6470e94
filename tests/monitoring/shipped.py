"""The alert rules and the dashboard, as data."""

import json
from typing import Any

from ruamel.yaml import YAML

from live import CHECKOUT

RULES_FILE = CHECKOUT / "deploy/prometheus/alerts.yaml"
RULES: list[Any] = [
    rule for group in YAML(typ="safe").load(RULES_FILE)["groups"] for rule in group["rules"]
]
DASHBOARD: Any = json.loads((CHECKOUT / "deploy/grafana/dashboard.json").read_text())
PANELS: list[Any] = [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"]
