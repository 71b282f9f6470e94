// The changes to a policy that Try it keeps in the address, and the policies that they make.
//
// `weight.NAME`, `score.NAME` and `veto.NAME` replace a scorer's weight and formulas, and `added`
// lists new formula scorers. Only what the user changed is kept, so the rest follows the live
// policy as that changes.

import { allSettings, setting } from "./address.js";
import { scorerName } from "./scorers.js";

/** @typedef {"weight" | "score" | "veto"} Field */

/**
 * One scorer as the editor shows it.
 * @typedef {object} Draft
 * @property {string} name
 * @property {ScorerSpec} base The live scorer, or what a new one starts as.
 * @property {boolean} isAdded
 * @property {Record<Field, string>} text What each field holds.
 */

/** @type {Field[]} */
const FIELDS = ["weight", "score", "veto"];

function addedNames() {
  return setting("added")?.split(",").filter(Boolean) ?? [];
}

/**
 * @param {ScorerSpec} base
 * @param {boolean} isAdded
 * @returns {Draft}
 */
function draftOf(base, isAdded) {
  const name = scorerName(base);
  const text = {
    weight: setting(`weight.${name}`) ?? String(base.weight),
    score: setting(`score.${name}`) ?? String(base.config?.score ?? ""),
    veto: setting(`veto.${name}`) ?? String(base.config?.veto ?? ""),
  };
  return { name, base, isAdded, text };
}

/**
 * The live scorers with the user's changes, and then the added ones.
 * @param {Policy} live
 */
export function drafts(live) {
  const liveNames = live.policy.scorers.map(scorerName);
  // An added scorer is among the live ones once the experiment has been promoted.
  const added = addedNames().filter((name) => !liveNames.includes(name));
  return [
    ...live.policy.scorers.map((scorer) => draftOf(scorer, false)),
    ...added.map((name) => draftOf({ plugin: "formula", name, weight: 1 }, true)),
  ];
}

/**
 * What is wrong with the weights, which could not be sent as numbers; or null.
 * @param {Policy} live
 */
export function weightMistake(live) {
  const wrong = drafts(live).find(({ text }) => {
    const weight = Number(text.weight);
    return text.weight.trim() === "" || !Number.isFinite(weight) || weight < 0;
  });
  return wrong ? `The weight of ${wrong.name} must be a number, 0 or more.` : null;
}

/**
 * The fields in which a draft differs from its base. A formula that was emptied is null, which
 * removes it.
 * @param {Draft} draft
 */
function difference({ base, text }) {
  /** @type {{ weight?: number, config?: ScorerConfig }} */
  const changed = {};
  if (Number(text.weight) !== base.weight) changed.weight = Number(text.weight);
  if (base.plugin !== "formula") return changed;
  for (const field of /** @type {const} */ (["score", "veto"])) {
    if (text[field].trim() !== String(base.config?.[field] ?? "").trim()) {
      changed.config = { ...changed.config, [field]: text[field].trim() || null };
    }
  }
  return changed;
}

/**
 * An added scorer takes part once it has a formula.
 * @param {Draft} draft
 */
function takesPart(draft) {
  return !draft.isAdded || difference(draft).config !== undefined;
}

/**
 * The experiment as the server takes it, or undefined if nothing is changed. It extends the very
 * version that is on show, and so runs that version's components.
 * @param {Policy} live
 */
export function writtenPolicy(live) {
  const scorers = [];
  for (const draft of drafts(live).filter(takesPart)) {
    const changed = difference(draft);
    if (Object.keys(changed).length === 0) continue;
    scorers.push({ ...(draft.isAdded ? draft.base : { name: draft.name }), ...changed });
  }
  return scorers.length > 0 ? { extends: `${live.name}@${live.version}`, scorers } : undefined;
}

/**
 * The experiment as a policy that stands by itself.
 * @param {Policy} live
 * @returns {PolicySpec}
 */
export function wholePolicy(live) {
  const scorers = drafts(live)
    .filter(takesPart)
    .map((draft) => {
      const changed = difference(draft);
      const merged = Object.entries({ ...draft.base.config, ...changed.config });
      const config = Object.fromEntries(merged.filter(([, value]) => value !== null));
      return { ...draft.base, ...changed, config };
    });
  return { ...live.policy, scorers };
}

/**
 * The change of settings that adds a formula scorer under a name that is free.
 * @param {Policy} live
 */
export function withNewFormula(live) {
  const taken = [...drafts(live).map(({ name }) => name), ...Object.keys(live.plugins)];
  let name = "formula";
  for (let number = 2; taken.includes(name); number += 1) {
    name = `formula-${number}`;
  }
  return { added: [...addedNames(), name].join(",") };
}

/**
 * The change of settings that removes an added scorer.
 * @param {string} name
 */
export function withoutFormula(name) {
  const rest = addedNames().filter((other) => other !== name);
  const fields = FIELDS.map((field) => [`${field}.${name}`, null]);
  return { ...Object.fromEntries(fields), added: rest.join(",") || null };
}

/** The change of settings that goes back to the live policy. */
export function withoutChanges() {
  const keys = Object.keys(allSettings()).filter((key) => {
    return key === "added" || FIELDS.some((field) => key.startsWith(`${field}.`));
  });
  return Object.fromEntries(keys.map((key) => [key, null]));
}
