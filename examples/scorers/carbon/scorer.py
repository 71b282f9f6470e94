"""Sends work to the regions whose electricity is cleanest.

Report each region's figure once, and it covers every node there, later ones too:

    POST /v1/metrics
    {"samples": [{"selector": {"region": "eu-north"}, "metrics": {"carbon": 35}}]}

Grid figures change slowly, so give the policy `max_metric_age: {carbon: 2h}`.
"""

from dataclasses import dataclass
from typing import Annotated

from billet_sdk import UNKNOWN, VETO, Node, Scorer, Setup, clamp, export, is_unknown


@dataclass
class Config:
    dirtiest: Annotated[float, "g CO2/kWh that scores 0"] = 800
    green: Annotated[float, "The most g CO2/kWh for a workload labelled carbon=green"] = 100
    watts_per_core: Annotated[float, "For the estimate in the reason"] = 10


@export
class Carbon(Scorer):
    """Prefers regions with clean electricity."""

    name = "carbon"

    def __init__(self, config: Config, setup: Setup) -> None:
        if config.dirtiest <= 0:
            raise ValueError("dirtiest must be above 0")
        self.config = config
        setup.range(0, 100).may_veto()
        self.intensity = setup.number("node.metric.carbon")
        self.pledge = setup.text("workload.label.carbon")
        with setup.for_reasons():
            self.region = setup.text("node.label.region")
            self.cores = setup.number("workload.request.cpu")

    def score(self, node: Node) -> float:
        intensity = node[self.intensity]
        # A pledge cannot be kept on a node whose figure is missing.
        if node[self.pledge] == "green" and not intensity <= self.config.green:
            return VETO
        if is_unknown(intensity):
            return UNKNOWN
        return clamp(100 * (1 - intensity / self.config.dirtiest), 0, 100)

    def explain(self, node: Node) -> str:
        intensity, region = node[self.intensity], node[self.region] or "its region"
        if is_unknown(intensity):
            return f"no carbon figure for {region}"
        grams = intensity * node[self.cores] * self.config.watts_per_core / 1000
        return f"{intensity:g} g/kWh in {region}, about {grams:.1f} g an hour"
