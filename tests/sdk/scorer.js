import { VETO, defineScorer } from "billet-sdk";

export default defineScorer({
  name: "shapes",
  description: "",
  config: { act: { default: "" } },

  configure({ act }, setup) {
    setup.range(0, 200).mayVeto();
    const name = setup.forReasons(() => setup.text("node.name"));
    const temp = setup.number(act === "misspell" ? "node.metrics.temp" : "node.metric.temp");
    const priority = setup.number("workload.priority");
    const texts = [name, setup.text("node.label.zone"), setup.text("workload.job")];
    const gpus = setup.numberList("node.device_free.gpu");
    const lists = [setup.textList("node.set.images"), setup.textList("workload.wants.images"), gpus];
    if (act === "misread") setup.number("node.label.rack");

    return {
      score(node) {
        if (name(node) !== undefined) throw new Error("an input for reasons reached score");
        if (act === "log") console.log("hello from", "score");
        if (act === "fail") throw new RangeError("no such luck");
        while (act === "spin");
        return temp(node) > 90 ? VETO : temp(node) + priority(node) + gpus(node).reduce((a, b) => a + b, 0);
      },
      explain: (node) => [...texts.map((it) => it(node) ?? "-"), ...lists.map((it) => it(node).join(","))].join("|"),
    };
  },
});
