// The searches and filters above a list. They are kept in the address.

import { href, hrefWith, setting } from "./address.js";
import { Problem } from "./api.js";
import { h } from "./dom.js";
import { sentence } from "./format.js";
import { withValue } from "./forms.js";
import { changeSettings, isBehindInput } from "./live.js";
import { notice } from "./parts.js";

/**
 * Changes a filter, and goes back to the list's first page.
 * @param {string} name
 * @param {string} value
 */
export function setFilter(name, value) {
  changeSettings({ [name]: value || null, after: null });
}

/**
 * A field that filters as it is typed in.
 * @param {string} name The setting, which is also the API's parameter.
 * @param {string} label
 * @param {string} [placeholder]
 */
export function filterField(name, label, placeholder = label) {
  return h("input", {
    type: "search",
    "aria-label": label,
    placeholder,
    spellcheck: "false",
    autocapitalize: "off",
    value: setting(name) ?? "",
    oninput: withValue((value) => setFilter(name, value)),
  });
}

/** The fields for part of a name, and for labels. */
export function searchFields() {
  return [
    filterField("search", "Search by name"),
    filterField("selector", "Labels", "Labels, such as zone=a,!spot"),
  ];
}

/** What those two fields hold, as the API takes it. */
export function searchQuery() {
  return { search: setting("search")?.trim(), selector: setting("selector")?.trim() };
}

export function isSearching() {
  return Object.values(searchQuery()).some(Boolean);
}

/**
 * A filter that came with a link and has no field. Clicking it removes it.
 * @param {string} name
 */
export function filterChip(name) {
  const value = setting(name);
  if (!value) return null;
  const attributes = {
    class: "tag",
    href: hrefWith({ [name]: null, after: null }),
    title: "Remove this filter",
  };
  return h("a", attributes, `${name}: ${value} ×`);
}

/** @param {...Child} fields */
export function filterBar(...fields) {
  return h("div", { class: "row filters", role: "search" }, fields);
}

/**
 * What the filters found, or what is wrong with them. It fades while it is for older filters.
 * @template T
 * @param {T | Problem} reply
 * @param {(reply: T) => Child} view
 */
export function results(reply, view) {
  const content = reply instanceof Problem ? notice("bad", sentence(reply.message)) : view(reply);
  return h("div", { "aria-busy": String(isBehindInput()) }, content);
}

/**
 * Labels, each of which leads to all that have it.
 * @param {"nodes" | "workloads"} section
 * @param {Record<string, string>} [labels]
 */
export function labelLinks(section, labels = {}) {
  const links = Object.entries(labels).map(([key, value]) => {
    const selector = `${key}=${value}`;
    return h("a", { key, class: "tag label", href: href(section, "", { selector }) }, selector);
  });
  return h("div", { class: "row tight" }, links);
}
