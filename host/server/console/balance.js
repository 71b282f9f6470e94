// The balance score and its parts.

import { figure } from "./format.js";
import { meters } from "./parts.js";

const PART_NAMES = new Map([
  ["free_mem_cv", "Free memory"],
  ["free_disk_cv", "Free disk"],
  ["reserved_mem_cv", "Failover memory"],
  ["vcpu_ratio_cv", "CPU ratio"],
  ["n1_score", "N+1 failures"],
  ["offline_score", "On down nodes"],
]);

/**
 * A large fleet's score is tiny, so it gets more digits.
 * @param {number} value
 * @param {number} [total] The score that the value is read beside.
 */
export function balanceFigure(value, total = value) {
  return figure(value, total > 0 && total < 0.01 ? 6 : 4);
}

/** @param {Balance} balance */
export function balanceParts(balance) {
  return Object.keys(balance)
    .filter((part) => part !== "total")
    .map((part) => ({ part, name: PART_NAMES.get(part) ?? part }));
}

/** @param {Balance} balance */
export function balanceMeters(balance) {
  const rows = balanceParts(balance).map(({ part, name }) => ({
    name,
    share: balance[part] / (balance.total || 1),
    text: balanceFigure(balance[part], balance.total),
  }));
  return meters(rows);
}
