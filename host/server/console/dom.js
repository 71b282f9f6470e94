// Builds elements. A string only ever becomes a text node, and the page's policy forbids parsing one as HTML.

/** @param {Child} child @returns {(Node | string)[]} */
function flatten(child) {
  if (Array.isArray(child)) return child.flatMap(flatten);
  if (child === false || child === null || child === undefined) return [];
  return [typeof child === "number" ? String(child) : child];
}

/**
 * Of the attributes, `--name` sets a CSS variable, and `onname` a listener.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | undefined | ((event: Event) => unknown)>} attributes
 * @param {...Child} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  }
  flatten(children).forEach((child) => element.append(child));
  return element;
}

const FOCUSABLE = "a, button, summary, input, select";

/**
 * Replaces what a container holds, if that has changed, and keeps the keyboard's place and the rows that were opened.
 * @param {Element} container @param {...Child} children
 */
export function fill(container, ...children) {
  const fresh = h("div", {}, children);
  const [before, after] = [container, fresh].map((it) => [...it.querySelectorAll("details")]);
  after.forEach((details, at) => (details.open = before[at]?.open ?? details.open));
  const [old, news] = [[...container.childNodes], [...fresh.childNodes]];
  if (old.length === news.length && old.every((node, at) => node.isEqualNode(news[at]))) return;

  const focused = document.activeElement;
  const place = focused ? [...container.querySelectorAll(FOCUSABLE)].indexOf(focused) : -1;
  container.replaceChildren(...news);
  if (place < 0) return;
  const stops = [...container.querySelectorAll(FOCUSABLE)];
  const stop = [stops[place], ...stops].find((it) => it?.isEqualNode(focused)) ?? stops[place];
  if (stop instanceof HTMLElement) stop.focus({ preventScroll: true });
}

/**
 * Of calls that overlap, only the last one's result is shown.
 * @template T @param {() => Promise<T>} load @param {(result: T) => unknown} show
 */
export function latest(load, show) {
  let calls = 0;
  return async () => {
    const own = ++calls;
    const result = await load();
    if (own === calls) await show(result);
  };
}
