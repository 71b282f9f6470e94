// What a scorer declares when it is configured, and how its inputs read the columns of one call.

/** @import {Input, Setup} from "./index.js" */

/** @typedef {"number" | "text" | "number list" | "text list"} Shape */
/**
 * @typedef {{tag: "number" | "text" | "number-list" | "text-list", val: unknown}
 *   | {tag: "numbers", val: Float64Array}
 *   | {tag: "texts", val: {values: string[], codes: Uint32Array}}
 *   | {tag: "number-lists" | "text-lists", val: {values: Float64Array | string[], offsets: Uint32Array}}
 * } Column
 */
/** @typedef {{rows: number, columns: Column[]}} Batch */
/** @typedef {{name: string, shape: Shape, forReasons: boolean, values: ArrayLike<unknown>}} Declared */

/** @type {Record<Shape, unknown>} */
const ABSENT = { number: NaN, text: undefined, "number list": new Float64Array(), "text list": [] };

/**
 * @param {Column} column
 * @param {number} rows
 * @returns {ArrayLike<unknown>}
 */
function byRow(column, rows) {
  switch (column.tag) {
    case "numbers":
      return column.val;
    case "texts":
      return Array.from(column.val.codes, (code) => column.val.values[code]);
    case "number-lists":
    case "text-lists": {
      const { values, offsets } = column.val;
      return Array.from({ length: rows }, (_, row) => values.slice(offsets[row], offsets[row + 1]));
    }
    default:
      return new Array(rows).fill(column.val);
  }
}

/** @implements {Setup} */
export class Inputs {
  /** @type {Declared[]} */
  #declared = [];
  #forReasons = false;
  #answers = { lowest: 0, highest: 100, mayVeto: false };

  /** @type {Setup["range"]} */
  range = (lowest, highest) => {
    Object.assign(this.#answers, { lowest, highest });
    return this;
  };
  /** @type {Setup["mayVeto"]} */
  mayVeto = () => {
    this.#answers.mayVeto = true;
    return this;
  };
  /** @type {Setup["number"]} */
  number = (name) => this.#declare(name, "number");
  /** @type {Setup["text"]} */
  text = (name) => this.#declare(name, "text");
  /** @type {Setup["numberList"]} */
  numberList = (name) => this.#declare(name, "number list");
  /** @type {Setup["textList"]} */
  textList = (name) => this.#declare(name, "text list");
  /** @type {Setup["forReasons"]} */
  forReasons = (declare) => {
    const outer = this.#forReasons;
    this.#forReasons = true;
    try {
      return declare();
    } finally {
      this.#forReasons = outer;
    }
  };

  /**
   * @template T
   * @param {string} name
   * @param {Shape} shape
   * @returns {Input<T>}
   */
  #declare(name, shape) {
    const known = this.#declared.find((it) => it.name === name && it.shape === shape);
    const input = known ?? { name, shape, forReasons: true, values: [] };
    input.forReasons &&= this.#forReasons;
    if (!known) this.#declared.push(input);
    return (node) => /** @type {T} */ (input.values[node]);
  }

  /**
   * @param {boolean} forReasons
   * @returns {Declared[]}
   */
  #those(forReasons) {
    return this.#declared.filter((it) => it.forReasons === forReasons);
  }

  /** @returns {object} The contract's `setup`. */
  declaration() {
    const [inputs, reasonInputs] = [false, true].map((it) => this.#those(it).map(({ name }) => name));
    return { inputs, reasonInputs, ...this.#answers };
  }

  /**
   * The host sends the inputs of `score`, and to `explain` also those for reasons.
   * @param {Batch} batch
   * @returns {void}
   */
  load({ rows, columns }) {
    [...this.#those(false), ...this.#those(true)].forEach((input, at) => {
      const column = columns[at];
      const shape = column?.tag.replace("-", " ").replace(/s$/, "") ?? input.shape;
      if (shape !== input.shape) {
        throw new TypeError(`input ${input.name} is a ${shape}, but was declared as a ${input.shape}`);
      }
      input.values = column ? byRow(column, rows) : new Array(rows).fill(ABSENT[shape]);
    });
  }
}
