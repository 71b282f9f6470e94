import { UNKNOWN, VETO, clamp, defineScorer } from "billet-sdk";

export default defineScorer({
  name: "my-scorer",
  description: "Prefers cool nodes, and refuses hot ones",
  config: {
    limit: { default: 80, description: "Degrees Celsius above which a node is refused" },
  },

  configure({ limit }, setup) {
    if (limit <= 0) throw new Error("limit must be above 0");
    setup.range(0, 100).mayVeto();
    // `billet plugin inputs` lists all that a scorer can read.
    const temp = setup.number("node.metric.temp");

    return {
      score(node) {
        if (Number.isNaN(temp(node))) return UNKNOWN;
        if (temp(node) > limit) return VETO;
        return clamp(100 * (1 - temp(node) / limit), 0, 100);
      },
      explain: (node) => (Number.isNaN(temp(node)) ? "no temperature" : `${temp(node)} °C`),
    };
  },
});
