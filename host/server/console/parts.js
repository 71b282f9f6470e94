// The pieces that pages are made of.

import { path } from "./api.js";
import { h } from "./dom.js";

/** @typedef {"good" | "warn" | "bad" | "faint"} Tone */

/** @param {number} value @param {number} [digits] */
export const figure = (value, digits = 0) =>
  value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits }).replace("-", "−");

/** @param {number} share */
export const percent = (share) => `${figure(100 * share)}%`;

/** @param {number} micros */
export const duration = (micros) => (micros < 1000 ? `${figure(micros)} µs` : `${figure(micros / 1000, 1)} ms`);

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string | undefined} at */
export function when(at) {
  if (!at) return null;
  const date = new Date(at);
  const isToday = date.toDateString() === new Date().toDateString();
  return h("time", { datetime: at, title: at }, date.toLocaleString([], { dateStyle: isToday ? undefined : "medium", timeStyle: "medium" }));
}

/** @param {"nodes" | "workloads" | "decisions" | "policies"} section @param {string} name @param {Child} [text] */
export const link = (section, name, text = name) => h("a", { href: path`#/${section}/${name}` }, text);

/** @param {string} title @param {...Child} children */
export const card = (title, ...children) => h("section", { class: "card" }, h("h2", {}, title), children);

/** @param {...Child} children */
export const stack = (...children) => h("div", { class: "stack" }, children);

/** @param {...Child} children */
export const row = (...children) => h("div", { class: "row" }, children);

/** @param {...Child} children */
export const faint = (...children) => h("span", { class: "faint" }, children);

/** @param {...Child} children */
export const empty = (...children) => h("div", { class: "empty" }, children);

/** @param {Tone} tone @param {...Child} children */
export const notice = (tone, ...children) => h("p", { class: `notice ${tone}` }, children);

/** @param {string} text @param {Tone} [tone] */
export const tag = (text, tone = "faint") => h("span", { class: `tag ${tone}` }, text);

/** @type {Record<string, Tone>} */
const TONES = { ready: "good", placed: "good", draining: "warn", partial: "warn", pending: "bad", down: "bad" };

/** @param {string} status */
export const statusTag = (status) => tag(status, TONES[status]);

/** @param {string} title @param {string} value @param {string} note @param {Tone | ""} [tone] */
export const tile = (title, value, note, tone = "") =>
  h("div", { class: "card tile" }, faint(title), h("b", { class: tone }, value), h("small", { class: "faint" }, note));

/** @param {[Child, Child][]} pairs @param {string} otherwise */
export const facts = (pairs, otherwise) =>
  pairs.length ? h("dl", {}, pairs.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)])) : faint(otherwise);

/** @param {[name: Child, share: number, text: string][]} rows */
export const meters = (rows) =>
  h("div", { class: "meters" }, rows.map(([name, share, text]) => [
    h("span", {}, name),
    h("span", { class: "meter", "--share": `${100 * share}%` }),
    h("span", { class: "figure" }, text),
  ]));

/**
 * A heading that starts with `#` is over figures.
 * @param {string[]} headings @param {Child[][]} rows @param {Child} [otherwise]
 */
export function table(headings, rows, otherwise) {
  if (!rows.length) return empty(otherwise);
  const style = (/** @type {number} */ at) => ({ class: headings[at].startsWith("#") && "figure" });
  return h("div", { class: "scroll" }, h("table", {},
    h("thead", {}, h("tr", {}, headings.map((text, at) => h("th", { scope: "col", ...style(at) }, text.replace(/^#/, ""))))),
    h("tbody", {}, rows.map((cells) => h("tr", {}, cells.map((cell, at) => h("td", style(at), cell))))),
  ));
}

/**
 * A text field with a button.
 * @param {string} label @param {string} action @param {(text: string) => unknown} submit @param {Record<string, string>} [attributes]
 */
export function ask(label, action, submit, attributes = {}) {
  const input = h("input", { "aria-label": label, placeholder: label, required: true, spellcheck: "false", ...attributes });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    submit(input.value.trim());
  };
  return h("form", { class: "row", onsubmit }, input, h("button", {}, action));
}

/** @param {string} question @param {string} action @param {...Child} details @returns {Promise<boolean>} */
export function confirm(question, action, ...details) {
  const buttons = [h("button", { autofocus: true }, "Cancel"), h("button", { class: "primary", value: "yes" }, action)];
  const dialog = h("dialog", { class: "card", "aria-label": question }, h("h2", {}, question), details, h("form", { method: "dialog", class: "row" }, buttons));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    }),
  );
}
