// A square for each node. The whole map is one stop for the keyboard.

import { href } from "./address.js";
import { h } from "./dom.js";
import { counted, figure } from "./format.js";
import { redraw } from "./live.js";
import { faint, link, standing } from "./parts.js";
import { readingText, squareStyle } from "./readings.js";

/** @import { Readings, Scale } from "./readings.js" */

const INSTRUCTIONS = "Heat map. Arrow keys move between nodes, and Enter opens one.";

/** Makes the function that draws one heat map, and that remembers the node being pointed at. */
export function heatMap() {
  /** @type {HTMLElement | null} */
  let current = null;

  /**
   * Pointing redraws the page, and need not describe thousands of squares again.
   * @type {{ readings: Readings, groups: View[] } | null}
   */
  let described = null;

  /** @param {HTMLElement | null | undefined} square */
  function point(square) {
    if (!square) return;
    current?.removeAttribute("data-current");
    current = square;
    current.setAttribute("data-current", "");
    redraw({ gentle: true });
  }

  /** @param {Event} event */
  function onkeydown(event) {
    if (!(event instanceof KeyboardEvent) || event.altKey) return;
    if (event.key === "Enter") {
      open(current);
      return;
    }
    const squares = squaresIn(event);
    const next = neighbour(squares, current?.isConnected ? current : squares[0], event.key);
    if (!next) return;
    event.preventDefault();
    point(next);
    next.scrollIntoView({ block: "nearest" });
  }

  /** @type {Attributes} */
  const attributes = {
    class: "groups",
    tabindex: 0,
    role: "application",
    "aria-label": INSTRUCTIONS,
    onkeydown,
    onpointerover: (event) => point(squareAt(event)),
    onclick: (event) => open(squareAt(event)),
    onfocus: (event) => point(current?.isConnected ? current : squaresIn(event)[0]),
  };

  /** @param {Readings} readings */
  return function view(readings) {
    if (described?.readings !== readings) described = { readings, groups: groups(readings) };
    const pointed = readings.cells.find((cell) => cell.node === current?.dataset.node);
    return h(
      "div",
      { class: `heatmap ${density(readings.cells.length)}` },
      h("div", attributes, described.groups),
      legend(readings.scale),
      h("p", { class: "readout", "aria-live": "polite" }, readout(pointed, readings.scale)),
    );
  };
}

/** @param {HTMLElement | null} square */
function open(square) {
  if (square) location.hash = href("nodes", square.dataset.node);
}

/** @param {Event} event */
function squareAt({ target }) {
  return target instanceof HTMLElement && target.dataset.node ? target : null;
}

/** @param {Event} event One of the whole map. */
function squaresIn(event) {
  const map = /** @type {HTMLElement} */ (event.currentTarget);
  return /** @type {HTMLElement[]} */ ([...map.querySelectorAll(".cell")]);
}

/**
 * The square that a key leads to, or null for a key that does not move.
 * @param {HTMLElement[]} squares
 * @param {HTMLElement} from
 * @param {string} key
 */
function neighbour(squares, from, key) {
  switch (key) {
    case "ArrowLeft":
      return squares[squares.indexOf(from) - 1] ?? from;
    case "ArrowRight":
      return squares[squares.indexOf(from) + 1] ?? from;
    case "ArrowUp":
      return nearestInAnotherRow(squares, from, -1);
    case "ArrowDown":
      return nearestInAnotherRow(squares, from, 1);
    case "Home":
      return squares[0];
    case "End":
      return squares.at(-1);
    default:
      return null;
  }
}

/**
 * Groups wrap with the window, so rows exist only on the screen.
 * @param {HTMLElement[]} squares
 * @param {HTMLElement} from
 * @param {1 | -1} direction 1 is downwards.
 */
function nearestInAnotherRow(squares, from, direction) {
  const origin = from.getBoundingClientRect();
  let nearest = from;
  let least = Infinity;
  for (const square of squares) {
    const box = square.getBoundingClientRect();
    const ahead = direction * (box.top - origin.top);
    // Staying in the column matters more than going the shortest way.
    const distance = ahead + 3 * Math.abs(box.left - origin.left);
    if (ahead > 1 && distance < least) {
      nearest = square;
      least = distance;
    }
  }
  return nearest;
}

/** @param {number} nodes */
function density(nodes) {
  if (nodes > 1500) return "dense";
  return nodes > 300 ? "medium" : "";
}

/** @param {Readings} readings */
function groups({ cells, scale }) {
  const { compare } = new Intl.Collator("en", { numeric: true });
  const byName = Map.groupBy(cells, (cell) => cell.group ?? "");
  const isOnlyGroup = byName.size === 1;
  return [...byName]
    .sort(([first], [second]) => compare(first, second))
    .map(([name, members]) => {
      const squares = members.map((cell) => {
        return h("span", { key: cell.node, "data-node": cell.node, ...squareStyle(cell, scale) });
      });
      // A group is about twice as wide as it is high.
      const rows = isOnlyGroup ? 1 : Math.max(1, Math.floor(Math.sqrt(members.length / 2)));
      return h(
        "div",
        { key: name, class: "group" },
        name || !isOnlyGroup ? h("span", { title: name }, name || "no label") : null,
        h(
          "div",
          { class: "cells", "data-rows": true, "--columns": Math.ceil(members.length / rows) },
          squares,
        ),
      );
    });
}

/** @param {Scale} scale */
function legend({ unit, low, high }) {
  const others = { unknown: "no fresh reading", closed: "cordoned or draining", down: "down" };
  return h(
    "div",
    { class: "key row" },
    figure(low) + unit,
    h("span", { class: "ramp" }),
    figure(high) + unit,
    Object.entries(others).map(([style, meaning]) => {
      return h("span", {}, h("span", { class: `cell ${style}` }), meaning);
    }),
  );
}

/**
 * @param {Cell | undefined} cell
 * @param {Scale} scale
 */
function readout(cell, scale) {
  if (!cell) return faint("Point at a node, or focus the map and use the arrow keys.");
  const parts = [readingText(cell, scale), counted(cell.replicas, "replica"), ...standing(cell)];
  return [link("nodes", cell.node), ` · ${parts.join(" · ")}`];
}
