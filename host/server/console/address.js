// The address after `#`, which holds the page, and its searches, filters and experiments.

import { path, query } from "./api.js";

/** Browsers refuse to rewrite an address many times a second, as dragging a slider would. */
const SAVE_EVERY_MS = 250;

let pathname = "/";
let settings = new URLSearchParams();
let saveTimer = 0;
let isUnsaved = false;

/**
 * Reads the browser's address.
 * @returns {{ section: string, name: string, scrollTop: number } | null} Null if it is malformed.
 */
export function readAddress() {
  isUnsaved = false;
  const hash = location.hash.slice(1) || "/";
  pathname = hash.split("?", 1)[0];
  settings = new URLSearchParams(hash.slice(pathname.length));
  const [, section = "", name = ""] = pathname.split("/");
  try {
    return { section, name: decodeURIComponent(name), scrollTop: history.state?.scrollTop ?? 0 };
  } catch {
    return null;
  }
}

/**
 * One of the page's settings, or null if the address does not have it.
 * @param {string} name
 */
export function setting(name) {
  return settings.get(name);
}

/** All of the page's settings, as they are now. */
export function allSettings() {
  return Object.fromEntries(settings);
}

/**
 * Changes settings without adding to the history. Null removes one.
 * @param {Record<string, string | null>} changes
 */
export function storeSettings(changes) {
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) {
      settings.delete(name);
    } else {
      settings.set(name, value);
    }
  }
  saveSoon();
}

/**
 * The address of a page.
 * @param {string} section
 * @param {string} [name]
 * @param {Query} [fields]
 */
export function href(section, name = "", fields = {}) {
  return (name ? path`#/${section}/${name}` : `#/${section}`) + query(fields);
}

/**
 * The address of this page with other settings.
 * @param {Query} changes
 */
export function hrefWith(changes) {
  return `#${pathname}${query({ ...allSettings(), ...changes })}`;
}

function save() {
  isUnsaved = false;
  const address = settings.size > 0 ? `#${pathname}?${settings}` : `#${pathname}`;
  history.replaceState({ scrollTop: scrollY }, "", address);
}

function saveSoon() {
  if (saveTimer) {
    isUnsaved = true;
    return;
  }
  save();
  saveTimer = setTimeout(() => {
    saveTimer = 0;
    if (isUnsaved) saveSoon();
  }, SAVE_EVERY_MS);
}

// The browser would restore the scroll before the page has loaded, and so to the top.
history.scrollRestoration = "manual";

// A click may follow a link, and Back must then find the page as it was left.
document.addEventListener("click", save, { capture: true });

// After Back, a save that is still due would overwrite the address of the page before.
addEventListener("popstate", () => {
  isUnsaved = false;
});
