// Writes JSON values as YAML, the form in which people keep workloads and policies.

/** Text that YAML reads as itself without quotes, unless it is one of the words below. */
const PLAIN = /^([A-Za-z_][\w./-]*|\d+([KMGTP]i|[smhd]))$/;
const RESERVED = /^(true|false|null|yes|no|on|off|y|n|nan|inf|infinity)$/i;
/** A list or a map that is no longer than this goes on one line. */
const ONE_LINE_COLUMNS = 44;

/** @param {object} document */
export function toYaml(document) {
  return `${blockLines(document).join("\n")}\n`;
}

/** @param {object} map */
function entries(map) {
  return Object.entries(map).filter(([, value]) => value !== undefined);
}

/**
 * A value on one line.
 * @param {unknown} value
 * @returns {string}
 */
export function inline(value) {
  if (Array.isArray(value)) return `[${value.map(inline).join(", ")}]`;
  if (typeof value === "object" && value !== null) {
    const fields = entries(value).map(([key, inner]) => `${inline(key)}: ${inline(inner)}`);
    return `{${fields.join(", ")}}`;
  }
  if (typeof value === "string" && PLAIN.test(value) && !RESERVED.test(value)) return value;
  return JSON.stringify(value);
}

/**
 * @param {unknown} value
 * @returns {value is object}
 */
function needsBlock(value) {
  return typeof value === "object" && value !== null && inline(value).length > ONE_LINE_COLUMNS;
}

/**
 * A list or a map, with a line or more for each item.
 * @param {object} collection
 * @returns {string[]}
 */
function blockLines(collection) {
  if (Array.isArray(collection)) {
    return collection.flatMap((item) => {
      const lines = needsBlock(item) ? blockLines(item) : [inline(item)];
      return lines.map((line, index) => (index === 0 ? "- " : "  ") + line);
    });
  }
  return entries(collection).flatMap(([key, value]) => {
    if (!needsBlock(value)) return [`${inline(key)}: ${inline(value)}`];
    return [`${inline(key)}:`, ...blockLines(value).map((line) => `  ${line}`)];
  });
}
