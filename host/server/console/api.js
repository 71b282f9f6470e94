// Calls the REST API. Paths are relative, so that the console also works under a proxy's prefix.

const TOKEN_KEY = "billet-token";
const READ_TIMEOUT_MS = 15_000;
/** Long enough for a policy's trial run, or for a plan's search. */
const WORK_TIMEOUT_MS = 90_000;

const LARGEST_PAGE = 10_000;

/** A request that failed. A status of 0 means that no whole answer came. */
export class Problem extends Error {
  /**
   * @param {number} status
   * @param {string} detail
   */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** What the last answer said of the server's state. */
export const serverState = { revision: 0, ageSeconds: 0 };

/** The bearer token, which is kept for this tab only. */
export const token = {
  get: () => sessionStorage.getItem(TOKEN_KEY),
  /** @param {string} value */
  set: (value) => sessionStorage.setItem(TOKEN_KEY, value),
  forget: () => sessionStorage.removeItem(TOKEN_KEY),
};

/**
 * A template tag that percent-encodes every value.
 * @param {TemplateStringsArray} parts
 * @param {...(string | number)} values
 */
export function path(parts, ...values) {
  return String.raw({ raw: parts }, ...values.map(encodeURIComponent));
}

/**
 * A query string, with its question mark. Fields that are null or empty are left out.
 * @param {Query} fields
 */
export function query(fields) {
  const parameters = new URLSearchParams();
  for (const [name, value] of Object.entries(fields)) {
    if (value !== null && value !== undefined && value !== "") parameters.set(name, String(value));
  }
  return parameters.size > 0 ? `?${parameters}` : "";
}

/**
 * @template T
 * @param {string} method
 * @param {string} target The path after `/v1/`.
 * @param {object | undefined} body
 * @param {number} timeoutMs
 * @returns {Promise<T>}
 */
async function request(method, target, body, timeoutMs) {
  const headers = new Headers();
  if (token.get()) headers.set("authorization", `Bearer ${token.get()}`);
  let response;
  let text;
  try {
    response = await fetch(`v1/${target}`, {
      method,
      headers,
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(timeoutMs),
      cache: "no-store",
    });
    text = await response.text();
  } catch {
    throw new Problem(0, "The server does not answer.");
  }
  serverState.revision = Number(response.headers.get("billet-revision") ?? serverState.revision);
  serverState.ageSeconds = Number(response.headers.get("billet-state-age"));

  let reply;
  try {
    reply = JSON.parse(text);
  } catch {
    // A proxy answers with a page of its own.
    throw new Problem(response.status, `The answer, with status ${response.status}, is not JSON.`);
  }
  if (!response.ok) {
    throw new Problem(response.status, reply?.detail ?? `The server answered ${response.status}.`);
  }
  return reply;
}

/**
 * @template T
 * @param {string} target
 * @param {Query} [fields]
 * @returns {Promise<T>}
 */
export function get(target, fields = {}) {
  return request("GET", target + query(fields), undefined, READ_TIMEOUT_MS);
}

/**
 * Every item of a list that comes in pages.
 * @template T
 * @param {string} target
 * @param {string} field The field of a page that holds its items.
 * @returns {Promise<T[]>}
 */
export async function getAll(target, field) {
  const items = [];
  let after;
  do {
    /** @type {Record<string, any>} */
    const page = await get(target, { after, limit: LARGEST_PAGE });
    items.push(...page[field]);
    after = page.next;
  } while (after);
  return items;
}

/**
 * Posts a question, which changes nothing and is answered as quickly as a GET.
 * @template T
 * @param {string} target
 * @param {object} body
 * @returns {Promise<T>}
 */
export function ask(target, body) {
  return request("POST", target, body, READ_TIMEOUT_MS);
}

/**
 * Sends a change, or a request that takes the server long.
 * @template T
 * @param {"GET" | "POST" | "PUT" | "PATCH" | "DELETE"} method
 * @param {string} target
 * @param {object} [body]
 * @returns {Promise<T>}
 */
export function send(method, target, body) {
  return request(method, target, body, WORK_TIMEOUT_MS);
}

/**
 * Gives a failure as a value, for a part of a page that can fail while the rest is shown.
 * @template T
 * @param {Promise<T>} reply
 * @returns {Promise<T | Problem>}
 */
export async function orProblem(reply) {
  try {
    return await reply;
  } catch (error) {
    if (error instanceof Problem) return error;
    throw error;
  }
}

/**
 * The same, but only for a mistake in what the user typed. Any other failure is the page's.
 * @template T
 * @param {Promise<T>} reply
 * @returns {Promise<T | Problem>}
 */
export async function orMistake(reply) {
  const result = await orProblem(reply);
  if (result instanceof Problem && ![400, 404, 409, 413, 422].includes(result.status)) throw result;
  return result;
}
