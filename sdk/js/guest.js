// Binds a scorer to the WIT contract. Only build.js uses this.

/** @import {Node, Scorer, Scoring} from "./index.js" */
/** @import {Batch} from "./inputs.js" */

import { read, schema } from "./config.js";
import { Inputs } from "./inputs.js";

/**
 * The bindings turn a thrown string into the function's error; an `Error` would be a bare trap.
 * @template T
 * @param {() => T} run
 * @returns {T}
 */
function reported(run) {
  try {
    return run();
  } catch (error) {
    throw error instanceof Error && error.name === "Error" ? error.message : String(error);
  }
}

/**
 * @param {Scorer<Record<string, unknown>>} scorer
 * @param {(line: string) => void} log
 * @returns {object} The contract's `scorer` interface.
 */
export function bind(scorer, log) {
  if (typeof scorer?.configure !== "function" || !scorer.name) {
    throw new TypeError("scorer.js must export default defineScorer({name, description, configure})");
  }
  const { name, version = "0.1.0", description = "", config: settings = {} } = scorer;
  const inputs = new Inputs();
  /** @type {Scoring} */
  let scoring;

  /** @type {(...parts: unknown[]) => void} */
  const print = (...parts) =>
    log(parts.map((part) => (typeof part === "object" ? JSON.stringify(part) : String(part))).join(" "));

  /** @type {(method: keyof Scoring, type: string, batch: Batch) => unknown[]} */
  const each = (method, type, batch) => {
    inputs.load(batch);
    const answers = new Array(batch.rows);
    for (let row = 0; row < batch.rows; row++) {
      const answer = scoring[method](/** @type {Node} */ (row));
      if (typeof answer !== type) throw new Error(`${method} returned ${typeof answer}, and not ${type}`);
      answers[row] = answer;
    }
    return answers;
  };

  return {
    describe: () => ({ name, version, description, configSchema: JSON.stringify(schema(settings)) }),
    /** @type {(json: string) => object} */
    configure: (json) =>
      reported(() => {
        Object.assign(console, { log: print, info: print, warn: print, error: print, debug: print });
        scoring = scorer.configure(read(settings, JSON.parse(json)), inputs);
        return inputs.declaration();
      }),
    /** @type {(batch: Batch) => Float64Array} */
    score: (batch) => reported(() => new Float64Array(/** @type {number[]} */ (each("score", "number", batch)))),
    /** @type {(batch: Batch) => unknown[]} */
    explain: (batch) => reported(() => each("explain", "string", batch)),
  };
}
