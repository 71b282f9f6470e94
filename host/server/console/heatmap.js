// A square for each node. The squares are kept between refreshes, and the whole map is one stop for the keyboard.

import { path } from "./api.js";
import { fill, h } from "./dom.js";
import { counted, faint, figure, link } from "./parts.js";

/** @type {Record<string, {unit: string, range: [number, number]} | undefined>} */
const SCALES = {
  temp: { unit: " °C", range: [30, 90] },
  gpu_temp: { unit: " °C", range: [30, 90] },
  cpu_load: { unit: "%", range: [0, 100] },
  "": { unit: "%", range: [0, 100] },
};

/** @param {Cell} cell @param {[number, number]} range @returns {[style: string, mix: number]} */
function paint({ value, status, eligible }, [low, high]) {
  if (status === "down") return ["down", 0];
  if (status !== "ready" || !eligible) return ["closed", 0];
  if (value === null) return ["unknown", 0];
  const level = Math.round(200 * Math.min(1, Math.max(0, (value - low) / (high - low || 1))));
  return level > 100 ? ["high", level - 100] : ["low", level];
}

/** @param {HTMLElement[]} squares @param {number} from @param {1 | -1} step */
function inNextRow(squares, from, step) {
  const { left, top } = squares[from].getBoundingClientRect();
  let [best, least] = [from, Infinity];
  squares.forEach((square, at) => {
    const box = square.getBoundingClientRect();
    const down = step * (box.top - top);
    const distance = down + 3 * Math.abs(box.left - left);
    if (down > 1 && distance < least) [best, least] = [at, distance];
  });
  return best;
}

export function heatMap() {
  const groups = h("div", { class: "groups", tabindex: 0, role: "application", "aria-label": "Heat map. Arrow keys move between nodes, and Enter opens one." });
  const [key, readout] = [h("div", { class: "key row" }), h("p", { class: "readout", "aria-live": "polite" })];
  const element = h("div", { class: "heatmap" }, groups, key, readout);
  /** @type {Cell[]} */
  let cells = [];
  /** @type {HTMLElement[]} */
  let squares = [];
  let [layout, unit, current] = ["", "", -1];

  /** @param {number} at */
  function point(at) {
    squares[current]?.classList.remove("current");
    squares[(current = at)]?.classList.add("current");
    const cell = cells[at];
    if (!cell) return fill(readout, faint("Point at a node, or focus the map and use the arrow keys."));
    const reading = cell.value === null ? "no fresh reading" : figure(cell.value, 1) + unit;
    const standing = cell.status === "ready" && !cell.eligible ? "cordoned" : cell.status;
    fill(readout, link("nodes", cell.node), ` · ${reading} · ${counted(cell.replicas, "replica")} · ${standing}`);
  }

  const open = () => cells[current] && (location.hash = path`#/nodes/${cells[current].node}`);
  const under = (/** @type {Event} */ event) => squares.indexOf(/** @type {HTMLElement} */ (event.target));
  groups.onpointerover = (event) => under(event) >= 0 && point(under(event));
  groups.onclick = (event) => under(event) >= 0 && open();
  groups.onfocus = () => point(Math.max(current, 0));
  groups.onkeydown = (event) => {
    /** @type {Record<string, (() => number) | undefined>} */
    const moves = {
      ArrowLeft: () => Math.max(current - 1, 0),
      ArrowRight: () => Math.min(current + 1, cells.length - 1),
      ArrowUp: () => inNextRow(squares, current, -1),
      ArrowDown: () => inNextRow(squares, current, 1),
      Home: () => 0,
      End: () => cells.length - 1,
    };
    if (event.key === "Enter") open();
    const move = moves[event.key];
    if (!move || event.altKey || !cells[current]) return;
    event.preventDefault();
    point(move());
    squares[current].scrollIntoView({ block: "nearest" });
  };

  /** @param {Cell[]} all */
  function lay(all) {
    const { compare } = new Intl.Collator("en", { numeric: true });
    const sorted = [...Map.groupBy(all, (it) => it.group ?? "")].sort(([a], [b]) => compare(a, b));
    const pointed = cells[current]?.node;
    cells = sorted.flatMap(([, members]) => members);
    const next = JSON.stringify(cells.map((it) => [it.group, it.node]));
    if (next === layout) return;
    layout = next;
    squares = cells.map(() => h("span"));
    element.className = `heatmap ${cells.length > 1500 ? "dense" : cells.length > 300 ? "medium" : ""}`;
    let taken = 0;
    const boxes = sorted.map(([name, { length }]) =>
      h("div", { class: "group" },
        (name || sorted.length > 1) && h("span", { title: name }, name || "no label"),
        h("div", { class: "cells", "--columns": sorted.length > 1 ? Math.ceil(length / Math.max(1, Math.floor(Math.sqrt(length / 2)))) : length }, squares.slice(taken, (taken += length))),
      ),
    );
    groups.replaceChildren(...boxes);
    current = cells.findIndex((it) => it.node === pointed);
  }

  /** @param {Cell[]} all @param {string} metric Empty for utilisation. */
  function show(all, metric) {
    lay(all);
    const values = cells.flatMap((it) => it.value ?? []);
    const scale = Object.hasOwn(SCALES, metric) ? SCALES[metric] : undefined;
    const range = scale?.range ?? (values.length ? [Math.min(...values), Math.max(...values)] : [0, 1]);
    unit = scale?.unit ?? "";
    cells.forEach((cell, at) => {
      const [style, mix] = paint(cell, range);
      squares[at].className = `cell ${style}`;
      squares[at].style.setProperty("--mix", `${mix}%`);
    });
    const others = { unknown: "no fresh reading", closed: "cordoned or draining", down: "down" };
    fill(key, figure(range[0]) + unit, h("span", { class: "ramp" }), figure(range[1]) + unit,
      Object.entries(others).map(([style, meaning]) => h("span", {}, h("span", { class: `cell ${style}` }), meaning)));
    point(current);
  }

  return { element, show };
}
