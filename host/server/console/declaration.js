// A workload as it was declared, and a copy of it to try.

import { get, getAll, path } from "./api.js";

/** What the server adds to a workload. */
const REPORTED_FIELDS = [
  "expected_start",
  "expires_at",
  "finished",
  "group",
  "nearest",
  "nodes",
  "position",
  "reservation",
  "reservation_terms",
  "revision",
  "status",
  "submitted_at",
  "summary",
  "wait_reason",
  "waiting_since",
  "waits_for",
];

/** What ties a workload to one pod or one move, and means nothing for a copy. */
const IDENTITY_FIELDS = ["nominated_node", "placed_for", "source", "stand_in", "terminating"];

/**
 * @param {object} object
 * @param {string[]} fields
 */
function without(object, fields) {
  return Object.fromEntries(Object.entries(object).filter(([field]) => !fields.includes(field)));
}

/** @param {Workload} workload */
export function declared(workload) {
  return without(workload, REPORTED_FIELDS);
}

/**
 * Copies of a workload and of the rest of its gang, with their counts. A gang is placed whole or
 * not at all, so one replica by itself would be given a node that the gang could never have.
 * @param {string} name
 */
export async function loadCopies(name) {
  /** @type {Workload} */
  const original = await get(path`workloads/${name}`);
  const members = original.gang ? await loadGang(original.gang) : [];
  const originals = [original, ...members.filter((member) => member.name !== name)];
  const names = originals.map((workload) => workload.name);

  const workloads = originals.map((workload) => {
    const copy = without(declared(workload), IDENTITY_FIELDS);
    copy.name = copyName(workload.name);
    // What has been learned of the original holds for the copy.
    copy.class = workload.class ?? workload.name;
    if (workload.gang) copy.gang = copyName(workload.gang);
    if (workload.job) copy.job = copyName(workload.job);
    if (workload.colocate_with && names.includes(workload.colocate_with)) {
      copy.colocate_with = copyName(workload.colocate_with);
    }
    return copy;
  });
  return { workloads, policy: original.policy };
}

/** @param {string} name */
function copyName(name) {
  return `${name}-copy`;
}

/** @param {string} gang */
async function loadGang(gang) {
  /** @type {Workload[]} */
  const workloads = await getAll("workloads", "workloads");
  return workloads.filter((workload) => workload.gang === gang);
}
