// Fields, with no knowledge of where their values go.

import { h } from "./dom.js";
import { faint } from "./parts.js";

/**
 * A handler that is given the value of the field that changed.
 * @param {(value: string) => void} change
 * @returns {(event: Event) => void}
 */
export function withValue(change) {
  return (event) => change(/** @type {HTMLInputElement} */ (event.currentTarget).value);
}

/**
 * A text field with a button.
 * @param {string} label
 * @param {string} action The button's text.
 * @param {(text: string) => void} submit
 * @param {Attributes} [attributes] The field's.
 */
export function textForm(label, action, submit, attributes = {}) {
  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    const form = /** @type {HTMLFormElement} */ (event.currentTarget);
    submit(String(new FormData(form).get("text")).trim());
  }
  const field = h("input", {
    name: "text",
    "aria-label": label,
    placeholder: label,
    required: true,
    spellcheck: "false",
    autocapitalize: "off",
    ...attributes,
  });
  return h("form", { class: "row", onsubmit }, field, h("button", {}, action));
}

/**
 * A labelled menu. The chosen value is offered even if it is not among the options.
 * @param {string} label
 * @param {Map<string, string>} options The text for each value.
 * @param {string} chosen
 * @param {(value: string) => void} change
 */
export function menu(label, options, chosen, change) {
  const offered = new Map(options);
  if (!offered.has(chosen)) offered.set(chosen, chosen);
  const items = [...offered].map(([value, text]) => h("option", { key: value, value }, text));
  const attributes = { "aria-label": label, value: chosen, onchange: withValue(change) };
  return h("label", {}, faint(label), h("select", attributes, items));
}

/**
 * Options that are shown as they are named.
 * @param {string[]} names
 */
export function named(names) {
  return new Map(names.map((name) => [name, name]));
}
