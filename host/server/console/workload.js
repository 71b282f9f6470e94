// One workload: where its replicas run, and what stops those that do not.

import { href } from "./address.js";
import { get, path } from "./api.js";
import { loadRecentDecisions, recentDecisions } from "./decisions.js";
import { declared } from "./declaration.js";
import { h } from "./dom.js";
import { labelLinks } from "./filters.js";
import { card, cardWithControls, faint, pageTitle, split, statusTag } from "./parts.js";
import { loadReplicas, replicaTable } from "./replicas.js";
import { isWaiting, waitingCard } from "./waiting.js";
import { loadWhy, whyCard } from "./why.js";
import { toYaml } from "./yaml.js";

/**
 * @typedef {object} WorkloadDetails
 * @property {Workload} workload
 * @property {Allocations} replicas
 * @property {Decisions} decisions
 * @property {Awaited<ReturnType<typeof loadWhy>>} why
 */

/**
 * @param {string} name
 * @returns {Page<WorkloadDetails>}
 */
export function workloadPage(name) {
  async function load() {
    /** @type {Workload} */
    const workload = await get(path`workloads/${name}`);
    const [replicas, decisions, why] = await Promise.all([
      loadReplicas({ workload: name }),
      loadRecentDecisions({ workload: name }),
      isWaiting(workload) ? loadWhy({ workload: name }) : null,
    ]);
    return { workload, replicas, decisions, why };
  }
  return { title: name, load, view };
}

/** @param {WorkloadDetails} details */
function view({ workload, replicas, decisions, why }) {
  const { name, labels } = workload;
  const waits = isWaiting(workload);
  const copyLink = h("a", { href: href("try", "", { copy: name }) }, "Try a copy of it");
  return [
    pageTitle(name, [statusTag(workload.status), waits ? null : faint(workload.summary)]),
    split(
      [
        waits ? waitingCard(workload) : null,
        waits ? whyCard("For this workload, on the fleet as it is now.", why) : null,
        card("Replicas", replicaTable(replicas)),
        recentDecisions(decisions, { workload: name }),
      ],
      [
        cardWithControls("As declared", copyLink, h("pre", {}, toYaml(declared(workload)))),
        labels ? card("Labels", labelLinks("workloads", labels)) : null,
      ],
    ),
  ];
}
