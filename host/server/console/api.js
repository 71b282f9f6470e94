// Calls the REST API. Paths are relative, so that the console also works under a proxy's prefix.

const TOKEN = "billet-token";

/** A status of 0 means that no answer came. */
export class Problem extends Error {
  /** @param {number} status @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** What the last answer said of the server's state. */
export const last = { revision: 0, ageSeconds: 0 };

/** It is kept for this tab only. */
export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  /** @param {string} value */
  set: (value) => sessionStorage.setItem(TOKEN, value),
  forget: () => sessionStorage.removeItem(TOKEN),
};

/**
 * A template tag that percent-encodes every value.
 * @param {TemplateStringsArray} parts @param {...(string | number)} values
 */
export const path = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

/**
 * Leaves out what is empty.
 * @param {Record<string, string | number | null | undefined>} fields
 */
export function query(fields) {
  const given = Object.entries(fields).filter(([, value]) => value);
  return given.length ? `?${new URLSearchParams(given.map(([key, value]) => [key, String(value)]))}` : "";
}

/**
 * @template T
 * @param {string} method @param {string} target
 * @param {{body?: string, ifMatch?: number}} [options]
 * @returns {Promise<T>}
 */
export async function call(method, target, { body, ifMatch } = {}) {
  const headers = new Headers();
  if (token.get()) headers.set("authorization", `Bearer ${token.get()}`);
  if (ifMatch) headers.set("if-match", `"${ifMatch}"`);
  const signal = method === "GET" ? AbortSignal.timeout(20_000) : null;
  const response = await fetch(`v1/${target}`, { method, headers, body, signal, cache: "no-store" }).catch(() => {
    throw new Problem(0, "The server does not answer.");
  });
  last.revision = Number(response.headers.get("billet-revision") ?? last.revision);
  last.ageSeconds = Number(response.headers.get("billet-state-age"));
  const reply = await response.json().catch(() => null);
  if (!response.ok || !reply) throw new Problem(response.status, reply?.detail ?? `The server answered ${response.status}.`);
  return reply;
}

/** @template T @param {string} target @returns {Promise<T>} */
export const get = (target) => call("GET", target);

/** @param {unknown} error */
export function describe(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text.charAt(0).toUpperCase() + text.slice(1);
}
