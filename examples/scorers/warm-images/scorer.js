// Starts replicas sooner, by preferring the nodes with the least left to pull.
// Nodes list what they hold under `sets: {images: […]}`, and workloads under `wants: {images: […]}`.

import { clamp, defineScorer } from "billet-sdk";

export default defineScorer({
  name: "warm-images",
  description: "Prefers nodes that already hold a workload's images",
  config: {
    sizes_mb: { default: /** @type {Record<string, number>} */ ({}), description: "By repository, without the tag" },
    usual_mb: { default: 200, description: "The size of any other image" },
    worst_mb: { default: 2000, description: "A pull of this size scores 0" },
  },

  configure(config, setup) {
    const sizes = new Map(Object.entries(config.sizes_mb));
    if (![...sizes.values(), config.usual_mb, config.worst_mb].every((size) => size > 0)) {
      throw new Error("every size must be a number above 0");
    }
    const held = setup.textList("node.set.images");
    const wanted = setup.textList("workload.wants.images");

    /** @type {(node: import("billet-sdk").Node) => string[]} */
    const missing = (node) => wanted(node).filter((image) => !held(node).includes(image));
    /** @type {(images: string[]) => number} */
    const megabytes = (images) =>
      images.reduce((sum, image) => sum + (sizes.get(image.split(":")[0]) ?? config.usual_mb), 0);

    return {
      score: (node) => clamp(100 * (1 - megabytes(missing(node)) / config.worst_mb), 0, 100),
      explain(node) {
        const images = missing(node);
        return images.length ? `must pull ${images.join(", ")} (${megabytes(images)} MB)` : "nothing to pull";
      },
    };
  },
});
