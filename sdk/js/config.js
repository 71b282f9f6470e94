// Turns a scorer's settings into a JSON Schema, and checks a policy's config against them.

/** @typedef {Record<string, import("./index.js").Setting<unknown>>} Settings */

/**
 * @param {unknown} value
 * @returns {string}
 */
function typeOf(value) {
  return value === null ? "null" : Array.isArray(value) ? "array" : typeof value;
}

/**
 * @param {Settings} settings
 * @returns {object}
 */
export function schema(settings) {
  const properties = Object.entries(settings).map(([key, setting]) => [
    key,
    setting.default === null ? setting : { type: typeOf(setting.default), ...setting },
  ]);
  return { type: "object", properties: Object.fromEntries(properties), additionalProperties: false };
}

/**
 * A setting whose default is null takes any value.
 * @param {Settings} settings
 * @param {Record<string, unknown>} given
 * @returns {Record<string, unknown>}
 */
export function read(settings, given) {
  const defaults = new Map(Object.entries(settings).map(([key, it]) => [key, it.default]));
  for (const [key, value] of Object.entries(given)) {
    if (!defaults.has(key)) {
      const known = [...defaults.keys()].join(", ") || "none";
      throw new Error(`unknown field config.${key}; expected: ${known}`);
    }
    const expected = typeOf(defaults.get(key));
    if (expected !== "null" && typeOf(value) !== expected) {
      throw new Error(`config.${key} is ${JSON.stringify(value)}; expected ${expected}`);
    }
  }
  return { ...Object.fromEntries(defaults), ...given };
}
