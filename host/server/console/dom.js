// Describes elements, and brings the page into line with a description.
//
// An element is kept for as long as its key stays, and only what differs is changed. So a refresh
// leaves scroll, focus, selection and typed text alone. A string only ever becomes a text node.

import { isSelected, isToggledByUser, isUserIn } from "./attention.js";

/**
 * What was last drawn in one place.
 * @typedef {{ node: Element | Text, view: View | string }} Drawn
 */

/**
 * One update of the page. With `gentle`, whatever the user is busy with is not moved or replaced,
 * and `held` then records that something was kept back.
 * @typedef {{ gentle: boolean, held: boolean }} Pass
 */

/** @type {WeakMap<Element, Map<string, Drawn>>} */
const childrenOf = new WeakMap();

/** @type {WeakMap<EventTarget, Attributes>} */
const attributesOf = new WeakMap();

/**
 * Describes an element. These attributes are special:
 * - `key` identifies it among its siblings, in place of its position;
 * - `data-rows` marks a list whose rows stay in place while the user is in it;
 * - `--name` sets a CSS variable, and `onname` a listener.
 * @param {keyof HTMLElementTagNameMap} tag
 * @param {Attributes} [attributes]
 * @param {...Child} children
 * @returns {View}
 */
export function h(tag, attributes = {}, ...children) {
  return { tag, attributes, children };
}

/**
 * Makes a container hold these children.
 * @param {Element} container
 * @param {Child} children
 * @param {{ gentle?: boolean }} [options]
 * @returns {boolean} Whether a gentle update kept anything back.
 */
export function render(container, children, { gentle = false } = {}) {
  const pass = { gentle, held: false };
  const focused = document.activeElement;
  patchChildren(container, [children], pass);
  // An element loses the focus when it is moved among its siblings.
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
  return pass.held;
}

/**
 * Flattens nested children, and names each by its key or its position. A null counts as a
 * position, so a notice that comes and goes does not rename what follows it.
 * @param {Child[]} children
 * @param {string} prefix
 * @param {Map<string, View | string>} views
 */
function collect(children, prefix = "", views = new Map()) {
  for (const [index, child] of children.entries()) {
    if (Array.isArray(child)) {
      collect(child, `${prefix}${index}.`, views);
    } else if (typeof child === "string" || typeof child === "number") {
      views.set(`${prefix}${index}`, String(child));
    } else if (child) {
      const { key } = child.attributes;
      views.set(`${prefix}${key === undefined ? index : `=${key}`} ${child.tag}`, child);
    }
  }
  return views;
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 * @param {Pass} pass
 */
function patchChildren(parent, children, pass) {
  const wanted = collect(children);
  const before = childrenOf.get(parent) ?? new Map();
  if (pass.gentle && before.size > 0 && parent.hasAttribute("data-rows") && isUserIn(parent)) {
    patchHeldRows(before, wanted, pass);
    return;
  }

  for (const [key, { node }] of before) {
    if (!wanted.has(key)) node.remove();
  }
  const after = new Map();
  let next = parent.firstChild;
  for (const [key, view] of wanted) {
    const drawn = before.get(key) ?? create(view);
    patch(drawn, view, pass);
    if (drawn.node === next) {
      next = drawn.node.nextSibling;
    } else {
      parent.insertBefore(drawn.node, next);
    }
    after.set(key, drawn);
  }
  childrenOf.set(parent, after);
}

/**
 * Updates the rows where they are. None is added or moved, and one that has gone is struck out.
 * @param {Map<string, Drawn>} rows
 * @param {Map<string, View | string>} wanted
 * @param {Pass} pass
 */
function patchHeldRows(rows, wanted, pass) {
  if ([...rows.keys()].join("\n") !== [...wanted.keys()].join("\n")) pass.held = true;
  for (const [key, drawn] of rows) {
    const view = wanted.get(key);
    if (view !== undefined) {
      patch(drawn, view, pass);
    } else if (drawn.node instanceof Element) {
      drawn.node.setAttribute("data-gone", "");
    }
  }
}

/**
 * An empty node of the right kind, for `patch` to fill.
 * @param {View | string} view
 * @returns {Drawn}
 */
function create(view) {
  const node = typeof view === "string" ? new Text() : document.createElement(view.tag);
  return { node, view: "" };
}

/**
 * @param {Drawn} drawn
 * @param {View | string} view
 * @param {Pass} pass
 */
function patch(drawn, view, pass) {
  const { node } = drawn;
  if (node instanceof Element) node.removeAttribute("data-gone");
  if (drawn.view === view) return;

  if (typeof view === "string") {
    if (pass.gentle && isSelected(node)) {
      pass.held = true;
      return;
    }
    node.nodeValue = view;
  } else if (node instanceof HTMLElement) {
    // Children come first, since a select can only take the value of an option that it has.
    patchChildren(node, view.children, pass);
    patchAttributes(node, view.attributes);
  }
  drawn.view = view;
}

/**
 * @param {HTMLElement} element
 * @param {Attributes} attributes
 */
function patchAttributes(element, attributes) {
  const before = attributesOf.get(element) ?? {};
  for (const name of Object.keys({ ...before, ...attributes })) {
    if (name !== "key" && attributes[name] !== before[name]) {
      setAttribute(element, name, attributes[name]);
    }
  }
  attributesOf.set(element, attributes);
}

/**
 * @param {HTMLElement} element
 * @param {string} name
 * @param {Attributes[string]} value
 */
function setAttribute(element, name, value) {
  if (name === "open" && isToggledByUser(element)) return;

  if (name.startsWith("on")) {
    element.addEventListener(name.slice(2), dispatch);
  } else if (name.startsWith("--")) {
    element.style.setProperty(name, String(value ?? ""));
  } else if (name === "value" && "value" in element && !(element instanceof HTMLOptionElement)) {
    // Assigning even the same text would move the caret.
    if (element.value !== String(value)) element.value = String(value);
  } else if (value === false || value === undefined) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, value === true ? "" : String(value));
  }
}

/**
 * The one listener of every element. It calls the handler of the latest description.
 * @param {Event} event
 */
function dispatch(event) {
  if (!event.currentTarget) return;
  const handler = attributesOf.get(event.currentTarget)?.[`on${event.type}`];
  if (typeof handler === "function") handler(event);
}
