// A table whose rows keep their identity from one refresh to the next.

import { hrefWith, setting } from "./address.js";
import { h } from "./dom.js";
import { empty } from "./parts.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Child} cell
 * @property {boolean} [isFigure] It is aligned to the right.
 * @property {boolean} [isMinor] A phone leaves it out.
 * @property {boolean} [isProse] A phone puts it on a line of its own, under the rest of its row.
 */

/**
 * @template Row
 * @param {Row[]} rows
 * @param {object} layout
 * @param {(row: Row) => string | number} layout.key Tells a row from the others.
 * @param {Column<Row>[]} layout.columns
 * @param {Child} [layout.otherwise] Shown if there are no rows.
 */
export function table(rows, { key, columns, otherwise }) {
  const classes = columns.map(columnClass);
  const narrowColumns = columns.filter((column) => !column.isMinor && !column.isProse).length;
  const headings = columns.map((column, index) => {
    return h("th", { scope: "col", class: classes[index] }, column.title);
  });
  const lines = rows.map((row) => {
    const cells = columns.map(({ cell }, index) => h("td", { class: classes[index] }, cell(row)));
    return h("tr", { key: key(row) }, cells);
  });
  // The table is there even with no rows, so that its last ones can stay under the pointer.
  return h(
    "div",
    { class: "table" },
    h(
      "table",
      { "--columns": narrowColumns },
      h("thead", {}, h("tr", {}, headings)),
      h("tbody", { "data-rows": true }, lines),
    ),
    rows.length === 0 && otherwise ? empty(otherwise) : null,
  );
}

/** @param {Column<any>} column */
function columnClass({ isFigure, isMinor, isProse }) {
  const names = [];
  if (isFigure) names.push("figure");
  if (isMinor) names.push("minor");
  if (isProse) names.push("prose");
  return names.join(" ");
}

/**
 * Links to a list's first page and its next one.
 * @param {string | undefined} next The reply's cursor.
 * @param {string} [nextLabel]
 */
export function pager(next, nextLabel = "Next page") {
  return h(
    "div",
    { class: "row pager" },
    setting("after") ? h("a", { href: hrefWith({ after: null }) }, "First page") : null,
    next ? h("a", { href: hrefWith({ after: next }) }, nextLabel) : null,
  );
}
