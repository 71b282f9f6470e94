// What differs between two versions of a policy.

import { h } from "./dom.js";
import { faint } from "./parts.js";

/** As the server names it. @param {ScorerSpec} scorer */
export const scorerName = ({ name, plugin }) => name ?? plugin.replace(/^.*[/\\]/, "").replace(/\.wasm$/, "");

/** Those for nodes, then those for the order. @param {PolicySpec} policy */
export const allScorers = ({ scorers, order = [] }) => [...scorers, ...order];

/** @param {unknown} value @param {string} name @returns {[string, string][]} */
function settings(value, name = "") {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return [[name, JSON.stringify(value)]];
  return Object.entries(value).flatMap(([key, inner]) => settings(inner, name ? `${name}.${key}` : key));
}

/** @param {Pinned} pinned */
function scorers({ policy, plugins }) {
  const described = allScorers(policy).map((it) => {
    const component = plugins[scorerName(it)]?.replace("sha256:", "").slice(0, 12);
    return /** @type {const} */ ([scorerName(it), new Map(settings({ ...it, component }))]);
  });
  return new Map(described);
}

/** @param {string} owner @param {Map<string, string>} old @param {Map<string, string>} now */
function edits(owner, old, now) {
  const changed = [...new Set([...old.keys(), ...now.keys()])].filter((key) => old.get(key) !== now.get(key));
  return changed.map((key) => [`${owner}${key}: `, h("del", {}, old.get(key) ?? "unset"), " → ", h("ins", {}, now.get(key) ?? "unset")]);
}

/** @param {Pinned} from @param {Pinned} to */
export function changes(from, to) {
  const [old, now] = [from, to].map(scorers);
  const [before, after] = [from, to].map((it) => new Map(settings({ ...it.policy, scorers: null, order: null })));
  const lines = [
    ...[...old.keys()].filter((name) => !now.has(name)).map((name) => h("del", {}, `− ${name}`)),
    ...[...now].flatMap(/** @returns {Child[]} */ ([name, own]) => {
      const earlier = old.get(name);
      const told = [...own].filter(([key]) => key === "weight" || key.startsWith("config."));
      return earlier ? edits(`${name} `, earlier, own) : [h("ins", {}, `+ ${name}, ${told.map((it) => it.join(" ")).join(", ")}`)];
    }),
    ...edits("", before, after),
  ];
  return lines.length ? lines.map((line) => h("div", {}, line)) : faint("The same settings.");
}
