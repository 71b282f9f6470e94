// The list of workloads.

import { setting } from "./address.js";
import { get, orMistake } from "./api.js";
import { h } from "./dom.js";
import {
  filterBar,
  filterChip,
  isSearching,
  results,
  searchFields,
  searchQuery,
  setFilter,
} from "./filters.js";
import { amounts, counted } from "./format.js";
import { menu } from "./forms.js";
import { code, link, note, pageTitle, statusTag } from "./parts.js";
import { pager, table } from "./table.js";
import { isWaiting, waitReason } from "./waiting.js";

/** @import { Problem } from "./api.js" */

const MOST_ROWS = 100;

const CHOICES = new Map([
  ["", "All"],
  ["true", "Only pending"],
]);

/** @returns {Page<Workloads | Problem>} */
export function workloadsPage() {
  return { title: "Workloads", load, view };
}

function load() {
  const fields = {
    ...searchQuery(),
    pending: setting("pending"),
    queue: setting("queue"),
    after: setting("after"),
    total: true,
    limit: MOST_ROWS,
  };
  return orMistake(get("workloads", fields));
}

/** @param {Workloads | Problem} reply */
function view(reply) {
  const show = menu("Show", CHOICES, setting("pending") ?? "", (value) =>
    setFilter("pending", value),
  );
  return [
    pageTitle("Workloads"),
    h(
      "section",
      { class: "card" },
      filterBar(searchFields(), show, filterChip("queue")),
      results(reply, list),
    ),
  ];
}

/** @param {Workloads} reply */
function list({ workloads, total, next }) {
  return [
    note(counted(total, setting("pending") ? "pending workload" : "workload")),
    table(workloads, {
      key: (workload) => workload.name,
      columns: [
        { title: "Workload", cell: (workload) => link("workloads", workload.name) },
        { title: "Status", cell: (workload) => statusTag(workload.status) },
        { title: "Queue", isMinor: true, cell: ({ queue = "default" }) => link("queues", queue) },
        {
          title: "Each replica requests",
          isMinor: true,
          cell: ({ requests }) => amounts(requests),
        },
        {
          title: "Summary",
          isProse: true,
          cell: (workload) => (isWaiting(workload) ? waitReason(workload) : workload.summary),
        },
      ],
      otherwise: whyEmpty(total),
    }),
    pager(next),
  ];
}

/** @param {number} total The matches on all pages. */
function whyEmpty(total) {
  if (total > 0) return "None is left on this page. They are all on earlier ones.";
  if (isSearching() || setting("queue")) return "No workload matches.";
  if (setting("pending")) return "Every replica has a node.";
  return [
    "There are no workloads yet. Declare some with ",
    code("billet workload declare FILE"),
    ".",
  ];
}
