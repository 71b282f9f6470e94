// Numbers, times and messages as text.

/**
 * Making a format is far slower than using one.
 * @type {Intl.NumberFormat[]}
 */
const formatsByDigits = [];

/**
 * @param {number} value
 * @param {number} [digits] After the point.
 */
export function figure(value, digits = 0) {
  formatsByDigits[digits] ??= new Intl.NumberFormat("en", {
    minimumFractionDigits: digits,
    maximumFractionDigits: digits,
    signDisplay: "negative",
  });
  return formatsByDigits[digits].format(value).replace("-", "−");
}

/**
 * A difference in points. A small one gets more digits, so that it never reads as 0.0.
 * @param {number} difference
 */
export function points(difference) {
  const size = Math.abs(difference);
  return `${size < 0.1 ? Number(size.toPrecision(2)) : figure(size, 1)} points`;
}

/** @param {number} share From 0 to 1. */
export function percent(share) {
  return `${figure(100 * share)}%`;
}

/** @param {number} micros */
export function duration(micros) {
  if (micros < 1000) return `${figure(micros)} µs`;
  if (micros < 1_000_000) return `${figure(micros / 1000, 1)} ms`;
  return `${figure(micros / 1_000_000, 1)} s`;
}

/**
 * @param {number} count
 * @param {string} noun One whose plural ends in an added "s".
 */
export function counted(count, noun) {
  return `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * Such as "2 cpu, 4Gi memory".
 * @param {Amounts} [byResource]
 */
export function amounts(byResource = {}) {
  return Object.entries(byResource)
    .map(([resource, amount]) => `${amount} ${resource}`)
    .join(", ");
}

/**
 * The time, with the date unless it is today.
 * @param {Date} date
 */
export function clockTime(date) {
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], {
    dateStyle: isToday ? undefined : "medium",
    timeStyle: "medium",
  });
}

/**
 * How far a time is from now, such as "3 hours ago" or "in 5 minutes".
 * @param {Date} date
 */
export function fromNow(date) {
  const minutes = (date.getTime() - Date.now()) / 60_000;
  const words = new Intl.RelativeTimeFormat("en");
  if (Math.abs(minutes) < 1) return minutes > 0 ? "within a minute" : "just now";
  if (Math.abs(minutes) < 90) return words.format(Math.round(minutes), "minute");
  if (Math.abs(minutes) < 48 * 60) return words.format(Math.round(minutes / 60), "hour");
  return words.format(Math.round(minutes / (24 * 60)), "day");
}

/**
 * One of the server's messages, with a capital and a full stop.
 * @param {string} text
 */
export function sentence(text) {
  return withStop(text.charAt(0).toUpperCase() + text.slice(1));
}

/**
 * The same for a message that may start with a name, whose case must stay.
 * @param {string} text
 */
export function withStop(text) {
  return /[.?!…]$/.test(text) ? text : `${text}.`;
}

/** @param {{ workload: string, replica: number }} replica */
export function replicaName({ workload, replica }) {
  return `${workload}/${replica}`;
}

/**
 * Enough of a digest to tell it from others.
 * @param {string} digest
 */
export function shortDigest(digest) {
  return digest.replace("sha256:", "").slice(0, 12);
}
