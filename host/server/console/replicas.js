// The replicas of a workload, or on a node.

import { href, setting } from "./address.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { replicaName } from "./format.js";
import { link, tag, when } from "./parts.js";
import { pager, table } from "./table.js";

const MOST_ROWS = 100;

/**
 * @param {{ node: string } | { workload: string }} filter
 * @returns {Promise<Allocations>}
 */
export function loadReplicas(filter) {
  return get("allocations", { ...filter, after: setting("after"), limit: MOST_ROWS });
}

/**
 * @param {Allocations} reply
 * @param {string} [pageNode] The node whose page this is.
 */
export function replicaTable({ allocations, next }, pageNode) {
  /** @param {Allocation} allocation */
  function place({ node, standby, migrating_from: from }) {
    return [
      link("nodes", node),
      from ? [" ", tag(`moving from ${from}`, "warn")] : null,
      pageNode && standby === pageNode ? [" ", tag("stands by here")] : null,
    ];
  }
  return [
    table(allocations, {
      key: replicaName,
      columns: [
        { title: "Replica", cell: (row) => link("workloads", row.workload, replicaName(row)) },
        { title: "Node", cell: place },
        {
          title: "Standby",
          isMinor: true,
          cell: (row) => (row.standby ? link("nodes", row.standby) : null),
        },
        { title: "Placed", isMinor: true, cell: (row) => when(row.placed_at) },
        { title: "Reason", isFigure: true, cell: whyLink },
      ],
      otherwise: setting("after") ? "There are no more." : "None is placed.",
    }),
    pager(next),
  ];
}

/** @param {Allocation} allocation */
function whyLink(allocation) {
  const { workload, replica, node } = allocation;
  const attributes = {
    href: href("replicas", workload, { replica, node }),
    "aria-label": `Why ${replicaName(allocation)} is on ${node}`,
  };
  return h("a", attributes, "Why");
}
