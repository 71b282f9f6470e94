// Every difference between two versions of a policy.

import { h } from "./dom.js";
import { shortDigest } from "./format.js";
import { faint } from "./parts.js";
import { scorerName } from "./scorers.js";
import { inline } from "./yaml.js";

/** @typedef {Map<string, string>} Settings Values as text, by dotted name. */

/**
 * @param {Resolved} from
 * @param {Resolved} to
 */
export function changes(from, to) {
  const lines = [
    ...listChanges(from, to, "scorers"),
    ...listChanges(from, to, "order"),
    ...edits("", generalSettings(from), generalSettings(to)),
  ];
  if (lines.length === 0) return faint("The same settings.");
  return h(
    "div",
    { class: "changes" },
    lines.map((line) => h("div", {}, line)),
  );
}

/**
 * @param {object} object
 * @param {string} prefix
 * @param {Settings} settings
 */
function flatten(object, prefix = "", settings = new Map()) {
  for (const [key, value] of Object.entries(object)) {
    if (value === undefined || value === null) continue;
    if (typeof value === "object" && !Array.isArray(value)) {
      flatten(value, `${prefix}${key}.`, settings);
    } else {
      settings.set(prefix + key, inline(value));
    }
  }
  return settings;
}

/** @param {Resolved} resolved */
function generalSettings({ policy }) {
  return flatten({ ...policy, scorers: undefined, order: undefined });
}

/**
 * @param {Resolved} resolved
 * @param {"scorers" | "order"} list
 * @returns {Map<string, Settings>}
 */
function settingsByScorer({ policy, plugins }, list) {
  const byName = new Map();
  for (const scorer of policy[list] ?? []) {
    const name = scorerName(scorer);
    const settings = flatten({ ...scorer, name: undefined });
    if (Object.hasOwn(plugins, name)) settings.set("component", shortDigest(plugins[name]));
    byName.set(name, settings);
  }
  return byName;
}

/**
 * @param {Resolved} from
 * @param {Resolved} to
 * @param {"scorers" | "order"} list
 * @returns {Child[]}
 */
function listChanges(from, to, list) {
  const before = settingsByScorer(from, list);
  const after = settingsByScorer(to, list);
  const prefix = list === "order" ? "order: " : "";

  const lines = [];
  for (const [name, settings] of before) {
    if (!after.has(name)) lines.push(h("del", {}, `− ${prefix}${name} (${summary(settings)})`));
  }
  for (const [name, settings] of after) {
    const earlier = before.get(name);
    if (earlier) {
      lines.push(...edits(`${prefix}${name} `, earlier, settings));
    } else {
      lines.push(h("ins", {}, `+ ${prefix}${name} (${summary(settings)})`));
    }
  }

  // The sequence decides which veto is named for a node that several refuse.
  const oldSequence = [...before.keys()].filter((name) => after.has(name)).join(", ");
  const newSequence = [...after.keys()].filter((name) => before.has(name)).join(", ");
  if (oldSequence !== newSequence)
    lines.push(edit(`sequence of ${list}`, oldSequence, newSequence));
  return lines;
}

/**
 * All the settings of a scorer that comes or goes, but for those that say nothing.
 * @param {Settings} settings
 */
function summary(settings) {
  return [...settings]
    .filter(([key, value]) => key !== "component" && !(key === "unknown" && value === "worst"))
    .map(([key, value]) => `${key}: ${value}`)
    .join(", ");
}

/**
 * @param {string} prefix
 * @param {Settings} before
 * @param {Settings} after
 */
function edits(prefix, before, after) {
  return [...new Set([...before.keys(), ...after.keys()])]
    .filter((key) => before.get(key) !== after.get(key))
    .map((key) => edit(prefix + key, before.get(key), after.get(key)));
}

/** @param {string} name */
function edit(name, before = "unset", after = "unset") {
  return [`${name}: `, h("del", {}, before), " → ", h("ins", {}, after)];
}
