// Shows the page that the address names, and keeps it up to date.

import { Problem, describe, last, token } from "./api.js";
import { decisionPage, decisionsPage } from "./decisions.js";
import { fill, h } from "./dom.js";
import { fleetPage } from "./fleet.js";
import { nodePage } from "./node.js";
import { ask, card, empty, figure, notice, stack } from "./parts.js";
import { policyPage } from "./policies.js";
import { tryPage } from "./try.js";
import { workloadPage, workloadsPage } from "./workloads.js";

const REFRESH_MS = 2000;
/** In good times a server's state is never this old. */
const STALE_SECONDS = 10;

/** @type {Map<string, (name: string, settings: URLSearchParams) => Page>} */
const SECTIONS = new Map([
  ["nodes", (name, settings) => (name ? nodePage(name) : fleetPage(settings))],
  ["workloads", (name, settings) => (name ? workloadPage(name) : workloadsPage(settings))],
  ["decisions", (name, settings) => (name ? decisionPage(name) : decisionsPage(settings))],
  ["try", (_, settings) => tryPage(settings)],
  ["policies", (name) => policyPage(name || "default")],
]);

const part = (/** @type {string} */ selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const [main, alert, pulse, signOut] = ["main", "#alert", "#pulse", "#sign-out"].map(part);

/** Counts the pages shown, so that an earlier one's refresh stops. */
let visits = 0;

/** @param {Problem} problem */
function signIn(problem) {
  const refusal = token.get() && notice("bad", problem.status === 401 ? "The server does not know that token." : describe(problem));
  const enter = (/** @type {string} */ secret) => {
    token.set(secret);
    visit();
  };
  const form = ask("Token", "Sign in", enter, { type: "password", autocomplete: "off", pattern: "[ -~]+" });
  const about = h("p", { class: "faint" }, "Use a token from the server's tokens file. The read role can see everything, and admin can change policies.");
  token.forget();
  signOut.hidden = true;
  main.replaceChildren(h("div", { class: "sign-in" }, card("This server needs a token", about, refusal, form)));
  form.querySelector("input")?.focus();
}

/** @param {string} detail */
const missing = (detail) => card("Not found", empty(detail, " ", h("a", { href: "#/" }, "Back to the fleet")));

function route() {
  const address = new URL(location.hash.slice(1) || "/", "http://console");
  const [, section, name = ""] = address.pathname.split("/");
  for (const tab of document.querySelectorAll("header nav a")) {
    tab.ariaCurrent = tab.getAttribute("data-section") === (section || "nodes") ? "page" : null;
  }
  try {
    return SECTIONS.get(section || "nodes")?.(decodeURIComponent(name), address.searchParams);
  } catch (error) {
    if (!(error instanceof URIError)) throw error;
  }
}

async function visit() {
  const [own, page] = [++visits, route()];
  signOut.hidden = !token.get();
  fill(alert);
  main.replaceChildren(page ? empty("Loading…") : missing("The console has no such page."));
  if (!page) return;
  document.title = `${page.title} · Billet`;
  const body = stack(page.body);
  while (own === visits) {
    const started = performance.now();
    const problem = await page.refresh().catch((error) => error);
    if (own !== visits) return;
    if (problem instanceof Problem && [401, 403].includes(problem.status)) return signIn(problem);
    if (problem?.status === 404) {
      fill(main, missing(`${describe(problem)}.`));
    } else if (problem) {
      fill(alert, describe(problem), body.isConnected ? " This page may be out of date, and keeps trying." : " Trying again…");
      fill(pulse);
    } else {
      if (!body.isConnected) main.replaceChildren(body);
      fill(alert, last.ageSeconds > STALE_SECONDS && "This server has lost touch with its database, so this page may be out of date.");
      fill(pulse, `Live · revision ${figure(last.revision)}`);
    }
    // A page that is slow to load is loaded less often, and one that is out of sight not at all.
    await new Promise((resolve) => setTimeout(resolve, Math.max(REFRESH_MS, Math.min(3 * (performance.now() - started), 5 * REFRESH_MS))));
    await new Promise(requestAnimationFrame);
  }
}

/** @param {string | null} theme */
function setTheme(theme) {
  const chosen = theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  if (theme) document.documentElement.dataset.theme = theme;
  const other = chosen === "dark" ? "light" : "dark";
  part("#theme").textContent = other === "dark" ? "Dark" : "Light";
  part("#theme").onclick = () => {
    localStorage.setItem("billet-theme", other);
    setTheme(other);
  };
}

signOut.onclick = () => {
  token.forget();
  visit();
};
addEventListener("hashchange", () => {
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
  visit();
});
setTheme(localStorage.getItem("billet-theme"));
visit();
