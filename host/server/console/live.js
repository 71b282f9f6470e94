// Keeps the page on show up to date, and says truthfully whether it is.

import { storeSettings } from "./address.js";
import { Problem, serverState } from "./api.js";
import { keepPointedRowInPlace } from "./attention.js";
import { h, render } from "./dom.js";
import { clockTime, figure, sentence } from "./format.js";
import { empty, notFound, stack } from "./parts.js";
import { identityBadge, loadIdentity, signInForm, signOut, tokenRefusal } from "./session.js";

const REFRESH_MS = 2000;
const LONGEST_REFRESH_MS = 5000;
/** A page that has waited this long for an answer is no longer called live. */
const SLOW_MS = 4000;
/** Typing and dragging ask the server at most this often. */
const INPUT_PAUSE_MS = 150;
/** A server that reaches its database never has a state this old. */
const STALE_SECONDS = 10;

/**
 * One stay on a page.
 * @typedef {object} Visit
 * @property {Page<any>} page
 * @property {number} scrollTop Where to scroll once it has loaded.
 * @property {{ data: unknown, at: Date, inputs: number } | null} loaded The last good load.
 * @property {Error | null} failure Why the last load failed, if it did.
 * @property {boolean} isSlow Whether the load under way is overdue.
 * @property {number} inputs Counts the changes that the user has made to its settings.
 * @property {{ refusal: string | null } | null} signIn Set when the server wants a token.
 */

/** @type {Visit} */
let visit;
/** Counts the visits, so that no element is carried from one page to the next. */
let visits = 0;
/** Counts the loads, so that an answer which a later load has overtaken is dropped. */
let loads = 0;
let refreshTimer = 0;
let inputTimer = 0;

/** @param {string} selector */
function part(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/**
 * Shows a page in place of the current one.
 * @param {Page<any>} page
 * @param {number} [scrollTop]
 */
export function show(page, scrollTop = 0) {
  visits += 1;
  visit = {
    page,
    scrollTop,
    loaded: null,
    failure: null,
    isSlow: false,
    inputs: 0,
    signIn: null,
  };
  document.title = `${page.title} · Billet`;
  redraw();
  reload();
}

/**
 * Changes some of the page's settings, and loads it again for them.
 * @param {Record<string, string | null>} changes
 */
export function changeSettings(changes) {
  storeSettings(changes);
  visit.inputs += 1;
  redraw();
  if (!inputTimer) inputTimer = setTimeout(reload, INPUT_PAUSE_MS);
}

/** Whether what is on show was loaded for other settings than the present ones. */
export function isBehindInput() {
  return visit.loaded?.inputs !== visit.inputs;
}

/** Loads the page now, because of something that the user did. */
export function reload() {
  clearTimeout(inputTimer);
  inputTimer = 0;
  return load({ gentle: false });
}

/** @param {{ gentle: boolean }} options */
async function load({ gentle }) {
  clearTimeout(refreshTimer);
  loads += 1;
  const own = loads;
  const { inputs } = visit;
  const started = performance.now();
  const slowTimer = setTimeout(() => {
    if (own !== loads) return;
    visit.isSlow = true;
    redraw({ gentle: true });
  }, SLOW_MS);

  // Asking for the identity also shows that the server is there, on a page that needs no more.
  const [identity, data] = await Promise.allSettled([loadIdentity(), visit.page.load()]);
  clearTimeout(slowTimer);
  if (own !== loads) return;

  visit.isSlow = false;
  if (data.status === "rejected") {
    recordFailure(data.reason);
  } else if (identity.status === "rejected") {
    recordFailure(identity.reason);
  } else {
    recordData(data.value, inputs, gentle);
  }
  if (!visit.signIn) refreshLater(performance.now() - started);
}

/**
 * @param {unknown} data
 * @param {number} inputs As they were counted when the load began.
 * @param {boolean} gentle
 */
function recordData(data, inputs, gentle) {
  const isFirst = visit.loaded === null;
  const wasBehind = isBehindInput();
  visit.loaded = { data, at: new Date(), inputs };
  visit.failure = null;
  redraw({ gentle: gentle && !wasBehind });
  if (isFirst) scrollTo(0, visit.scrollTop);
}

/** @param {Error} error */
function recordFailure(error) {
  visit.failure = error;
  if (!(error instanceof Problem)) {
    reportError(error);
  } else if (error.status === 401 || error.status === 403) {
    visit.signIn = { refusal: tokenRefusal(error) };
    signOut();
  } else if (error.status === 404) {
    visit.loaded = null;
  }
  redraw({ gentle: true });
  if (visit.signIn) part("main input").focus();
}

/**
 * A page that is slow to load is loaded less often. One that is out of sight is not loaded at all,
 * since it gets no animation frames.
 * @param {number} tookMs
 */
function refreshLater(tookMs) {
  const own = loads;
  const delayMs = Math.min(Math.max(REFRESH_MS, 3 * tookMs), LONGEST_REFRESH_MS);
  refreshTimer = setTimeout(async () => {
    await new Promise(requestAnimationFrame);
    if (own === loads) load({ gentle: true });
  }, delayMs);
}

/**
 * Draws the page from what was last loaded.
 * @param {{ gentle?: boolean }} [options] `gentle` is for a change that the user did not ask for.
 */
export function redraw({ gentle = false } = {}) {
  const restart = () => show(visit.page);
  const content = h("div", { key: visits }, body(restart));
  const warning = trouble();
  const update = () => {
    const isHeld = render(part("main"), content, { gentle });
    render(part("#alert"), warning);
    render(part("#pulse"), pulse(warning !== null, isHeld));
    render(part("#user"), identityBadge(restart));
  };
  if (gentle) {
    keepPointedRowInPlace(update);
  } else {
    update();
  }
}

function isNotFound() {
  return visit.failure instanceof Problem && visit.failure.status === 404;
}

/** @param {() => void} restart */
function body(restart) {
  if (visit.signIn) return signInForm(visit.signIn.refusal, restart);
  if (visit.loaded) return stack(visit.page.view(visit.loaded.data));
  if (visit.failure && isNotFound()) return notFound(sentence(visit.failure.message));
  return empty(visit.failure ? "This page could not be loaded." : "Loading…");
}

/** Why the page may not be up to date, or null if it is. */
function trouble() {
  if (visit.signIn) return null;
  const outlook = visit.loaded
    ? `This page is as it was at ${clockTime(visit.loaded.at)}, and keeps trying.`
    : "Still trying…";
  if (visit.failure && !isNotFound()) return `${sentence(visit.failure.message)} ${outlook}`;
  if (visit.isSlow) return `The server is slow to answer. ${outlook}`;
  if (serverState.ageSeconds > STALE_SECONDS) {
    return "This server has lost touch with its database, so this page may be out of date.";
  }
  return null;
}

/**
 * @param {boolean} isTroubled
 * @param {boolean} isHeld
 */
function pulse(isTroubled, isHeld) {
  if (isTroubled) return h("span", { class: "bad" }, "Not live");
  if (visit.signIn || (!visit.loaded && !visit.failure)) return null;
  const held = "Changes wait while you point at, select or tab through a list.";
  return [
    "Live",
    h("span", { class: "minor" }, ` · revision ${figure(serverState.revision)}`),
    isHeld ? h("span", { class: "held" }, held) : null,
  ];
}
