// What the user is busy with, which a refresh must not disturb.

/**
 * What the mouse is over. A finger does not count, since it leaves no pointer behind.
 * @type {Element | null}
 */
let pointed = null;

/** @type {WeakSet<Element>} */
const toggled = new WeakSet();

document.addEventListener("pointerover", (event) => {
  const isMouse = event.pointerType === "mouse";
  pointed = isMouse && event.target instanceof Element ? event.target : null;
});

document.documentElement.addEventListener("pointerleave", () => {
  pointed = null;
});

document.addEventListener("click", (event) => {
  if (!(event.target instanceof Element)) return;
  const details = event.target.closest("summary")?.parentElement;
  if (details) toggled.add(details);
});

/**
 * Whether the user has opened or closed a `details` element, which then stays as they left it.
 * @param {Element} details
 */
export function isToggledByUser(details) {
  return toggled.has(details);
}

/**
 * Whether any of a node is in the selected text.
 * @param {Node} node
 */
export function isSelected(node) {
  const selection = getSelection();
  return selection !== null && !selection.isCollapsed && selection.containsNode(node, true);
}

/**
 * Whether the mouse, the keyboard's focus or the selection is in a list.
 * @param {Element} list
 */
export function isUserIn(list) {
  return list.contains(pointed) || list.matches(":has(:focus-visible)") || isSelected(list);
}

/**
 * Runs an update, and then scrolls so that the row under the mouse is where it was, even if
 * something above it has grown.
 * @param {() => void} update
 */
export function keepPointedRowInPlace(update) {
  const row = pointed?.closest("[data-rows] > *");
  const top = row?.getBoundingClientRect().top ?? 0;
  update();
  if (row?.isConnected) scrollBy(0, row.getBoundingClientRect().top - top);
}
