// Write a Billet scorer: make `defineScorer({...})` the default export of scorer.js.

/** The score that refuses a node. Declare it first, with `setup.mayVeto()`. */
export const VETO = -Infinity;
/** The score of a node that the scorer cannot judge. The policy says what it counts as. */
export const UNKNOWN = NaN;

/**
 * One candidate node. Read it by calling an input: `temp(node)`.
 * @typedef {number & {readonly isNode: true}} Node
 */

/**
 * @template T
 * @typedef {(node: Node) => T} Input
 */

/**
 * Collects a scorer's inputs and its range, which is 0 to 100 unless it says otherwise.
 * @typedef {object} Setup
 * @property {(lowest: number, highest: number) => Setup} range A score outside it is a fault.
 * @property {() => Setup} mayVeto
 * @property {(name: string) => Input<number>} number NaN where it is unknown.
 * @property {(name: string) => Input<string | undefined>} text
 * @property {(name: string) => Input<Readonly<Float64Array>>} numberList
 * @property {(name: string) => Input<readonly string[]>} textList
 * @property {<T>(declare: () => T) => T} forReasons Inputs declared inside reach `explain`
 *   alone; `score` reads them as unknown or empty.
 */

/**
 * A score must depend on the node's inputs and the config alone.
 * @typedef {object} Scoring
 * @property {(node: Node) => number} score A number in the range, `UNKNOWN` or `VETO`.
 * @property {(node: Node) => string} explain A short phrase on why the node got its score.
 */

/**
 * One key of the config. A policy's value must have the same JSON type as the default.
 * @template T
 * @typedef {{default: T, description?: string}} Setting
 */

/**
 * @template {Record<string, unknown>} Config
 * @typedef {object} Scorer
 * @property {string} name
 * @property {string} description
 * @property {string} [version]
 * @property {{[Key in keyof Config]: Setting<Config[Key]>}} [config]
 * @property {(config: Config, setup: Setup) => Scoring} configure Throw to refuse a config.
 */

/**
 * @template {Record<string, unknown>} Config
 * @param {Scorer<Config>} scorer
 * @returns {Scorer<Config>}
 */
export function defineScorer(scorer) {
  return scorer;
}

/**
 * An unknown value stays unknown.
 * @param {number} value
 * @param {number} lowest
 * @param {number} highest
 * @returns {number}
 */
export function clamp(value, lowest, highest) {
  return value < lowest ? lowest : value > highest ? highest : value;
}
