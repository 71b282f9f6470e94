from dataclasses import dataclass

from billet_sdk import VETO, Node, Scorer, Setup, export


@dataclass
class Config:
    act: str = ""


@export
class Shapes(Scorer):
    name = "shapes"

    def __init__(self, config: Config, setup: Setup):
        self.act = config.act
        setup.range(0, 200).may_veto()
        with setup.for_reasons():
            self.node = setup.text("node.name")
        self.temp = setup.number(
            "node.metrics.temp" if self.act == "misspell" else "node.metric.temp"
        )
        self.priority = setup.number("workload.priority")
        self.texts = [setup.text("node.label.zone"), setup.text("workload.job")]
        self.lists = [setup.text_list("node.set.images"), setup.text_list("workload.wants.images")]
        self.gpus = setup.number_list("node.device_free.gpu")
        if self.act == "misread":
            setup.number("node.label.rack")

    def score(self, node: Node):
        assert node[self.node] is None
        if self.act == "log":
            print("hello from", "score")
        if self.act == "fail":
            raise RuntimeError("no such luck")
        while self.act == "spin":
            pass
        temp = node[self.temp]
        return VETO if temp > 90 else temp + node[self.priority] + sum(node[self.gpus])

    def explain(self, node: Node):
        texts = [node[it] or "-" for it in [self.node, *self.texts]]
        lists = [",".join(node[it]) for it in self.lists]
        return "|".join([*texts, *lists, ",".join(f"{it:g}" for it in node[self.gpus])])
