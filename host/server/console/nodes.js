// The list of nodes, hottest first.

import { setting } from "./address.js";
import { Problem } from "./api.js";
import { h } from "./dom.js";
import { filterBar, isSearching, results, searchFields, setFilter } from "./filters.js";
import { counted, figure } from "./format.js";
import { menu } from "./forms.js";
import { code, faint, link, note, pageTitle, standing, statusTag } from "./parts.js";
import {
  labelMenu,
  metricMenu,
  metricName,
  readingsLoader,
  readingText,
  squareStyle,
} from "./readings.js";
import { pager, table } from "./table.js";

/** @import { Readings } from "./readings.js" */

const MOST_ROWS = 100;

const ORDERS = new Map([
  ["", "Hottest first"],
  ["name", "By name"],
]);

/** @returns {Page<Readings | Problem>} */
export function nodesPage() {
  const loadReadings = readingsLoader();

  function load() {
    const order = setting("order") === "name" ? { after: setting("after") } : { order: "hottest" };
    return loadReadings({ ...order, total: true, limit: MOST_ROWS });
  }

  return { title: "Nodes", load, view };
}

/** Why a list or a map of nodes is empty. */
export function noNodes() {
  if (isSearching()) return "No node matches.";
  if (setting("after")) return "There are no more nodes.";
  return [
    "There are no nodes yet. Add some with ",
    code("billet node add FILE"),
    ", or look around a made-up fleet with ",
    code("billet serve --demo"),
    ".",
  ];
}

/** @param {Readings | Problem} readings */
function view(readings) {
  const menus =
    readings instanceof Problem
      ? null
      : [metricMenu("Reading", readings), labelMenu("Label", readings)];
  const order = menu("Order", ORDERS, setting("order") ?? "", (value) => setFilter("order", value));
  return [
    pageTitle("Nodes"),
    h(
      "section",
      { class: "card" },
      filterBar(searchFields(), order, menus),
      results(readings, list),
    ),
  ];
}

/** @param {Readings} readings */
function list({ cells, total = 0, next, metric, by, scale }) {
  /** @type {import("./table.js").Column<Cell>[]} */
  const columns = [
    { title: "Node", cell: (cell) => link("nodes", cell.node) },
    {
      title: metricName(metric),
      cell: (cell) =>
        h(
          "span",
          { class: "reading" },
          h("span", squareStyle(cell, scale)),
          cell.value === null ? faint("unknown") : readingText(cell, scale),
        ),
    },
    { title: "Status", cell: (cell) => standing(cell).map((word) => [statusTag(word), " "]) },
  ];
  if (by) columns.push({ title: by, isMinor: true, cell: (cell) => cell.group });
  columns.push({ title: "Replicas", isFigure: true, isMinor: true, cell: (cell) => cell.replicas });

  const shown = cells.length < total ? `${figure(cells.length)} of ` : "";
  return [
    note(shown + counted(total, "node")),
    table(cells, { key: (cell) => cell.node, columns, otherwise: noNodes() }),
    pager(next),
  ];
}
