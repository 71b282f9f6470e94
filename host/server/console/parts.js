// The pieces that pages are made of.

import { href } from "./address.js";
import { h } from "./dom.js";
import { clockTime, figure, fromNow } from "./format.js";

/** @type {Record<string, Tone>} */
const STATUS_TONES = {
  ready: "good",
  placed: "good",
  cordoned: "warn",
  draining: "warn",
  partial: "warn",
  pending: "bad",
  down: "bad",
};

/**
 * @param {"nodes" | "workloads" | "queues" | "decisions" | "policies"} section
 * @param {string} name
 * @param {Child} [text]
 */
export function link(section, name, text = name) {
  return h("a", { href: href(section, name) }, text);
}

/**
 * Links to the first few of some nodes, and a count of the rest.
 * @param {string[]} names
 * @param {number} most
 * @param {number} [total] How many there are, if `names` is only a sample.
 */
export function nodeLinks(names, most, total = names.length) {
  const links = names.slice(0, most).map((name) => link("nodes", name));
  const rest = total - links.length;
  return [commas(links), rest > 0 && links.length > 0 ? ` and ${figure(rest)} more` : null];
}

/** @param {Child[]} items */
export function commas(items) {
  return items.map((item, index) => [index > 0 ? ", " : null, item]);
}

/** @param {string | undefined} at */
export function when(at) {
  return at ? h("time", { datetime: at, title: at }, clockTime(new Date(at))) : null;
}

/** @param {string | undefined} at */
export function relativeTime(at) {
  if (!at) return null;
  const date = new Date(at);
  return h("time", { datetime: at, title: clockTime(date) }, fromNow(date));
}

/**
 * @param {string} title
 * @param {...Child} children
 */
export function card(title, ...children) {
  return cardWithControls(title, null, children);
}

/**
 * @param {string} title
 * @param {Child} controls They go beside the title.
 * @param {...Child} children
 */
export function cardWithControls(title, controls, ...children) {
  const heading = h("div", { class: "row heading" }, h("h2", {}, title), controls);
  return h("section", { class: "card", "aria-label": title }, heading, children);
}

/**
 * A page's title, with tags after it and buttons at the far end.
 * @param {Child} title
 * @param {Child} [tags]
 * @param {Child} [buttons]
 */
export function pageTitle(title, tags, buttons) {
  return row(h("h1", {}, title), tags, h("div", { class: "row end" }, buttons));
}

/**
 * A wide column and a narrow one. On a small screen the second goes below the first.
 * @param {Child} wide
 * @param {Child} narrow
 */
export function split(wide, narrow) {
  return h("div", { class: "split" }, stack(wide), stack(narrow));
}

/** @param {...Child} children */
export function stack(...children) {
  return h("div", { class: "stack" }, children);
}

/** @param {...Child} children */
export function row(...children) {
  return h("div", { class: "row" }, children);
}

/** @param {...Child} children */
export function faint(...children) {
  return h("span", { class: "faint" }, children);
}

/**
 * A paragraph of explanation.
 * @param {...Child} children
 */
export function note(...children) {
  return h("p", { class: "faint" }, children);
}

/** @param {string} text */
export function code(text) {
  return h("code", {}, text);
}

/** @param {...Child} children */
export function empty(...children) {
  return h("div", { class: "empty" }, children);
}

/** @param {string} detail */
export function notFound(detail) {
  return card("Not found", empty(detail, " ", h("a", { href: "#/" }, "Back to the fleet")));
}

/**
 * @param {Tone} tone
 * @param {...Child} children
 */
export function notice(tone, ...children) {
  return h("p", { class: `notice ${tone}` }, children);
}

/**
 * The faults and warnings that come with an answer.
 * @param {{ faults?: Fault[], warnings?: string[] }} answer
 */
export function caveats({ faults = [], warnings = [] }) {
  return [
    faults.map((fault) => notice("bad", `${fault.scorer} faulted: ${fault.error}`)),
    warnings.map((warning) => notice("warn", warning)),
  ];
}

/**
 * @param {string} text
 * @param {Tone} [tone]
 */
export function tag(text, tone = "faint") {
  return h("span", { class: `tag ${tone}` }, text);
}

/** @param {string} status A node's or a workload's. */
export function statusTag(status) {
  return tag(status, STATUS_TONES[status]);
}

/**
 * A node's standing in words. One that is cordoned is not called ready.
 * @param {{ status: string, eligible: boolean }} node
 */
export function standing({ status, eligible }) {
  if (eligible) return [status];
  return status === "ready" ? ["cordoned"] : [status, "cordoned"];
}

/** @param {...Child} children */
export function tiles(...children) {
  return h("div", { class: "tiles" }, children);
}

/**
 * @param {string} title
 * @param {string} value
 * @param {string} remark
 * @param {Tone} [tone]
 */
export function tile(title, value, remark, tone) {
  return h(
    "div",
    { class: "card tile", role: "group", "aria-label": title },
    faint(title),
    h("b", { class: tone }, value),
    h("small", { class: "faint" }, remark),
  );
}

/**
 * Names and values. A name with no value is left out.
 * @param {[string, Child][]} pairs
 */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value !== null && value !== undefined && value !== "");
  return h(
    "dl",
    {},
    given.map(([name, value]) => h("div", { key: name }, h("dt", {}, name), h("dd", {}, value))),
  );
}

/** @param {{ name: string, share: number, text: string }[]} rows */
export function meters(rows) {
  const cells = rows.map(({ name, share, text }) => [
    h("span", {}, name),
    h("span", { class: "meter", "--share": `${100 * share}%` }),
    h("span", { class: "figure" }, text),
  ]);
  return h("div", { class: "meters" }, cells);
}
