// Shows the page that the address names.

import { dismissOutcome } from "./actions.js";
import { readAddress } from "./address.js";
import { advicePage } from "./advice.js";
import { decisionPage, replicaPage } from "./decision.js";
import { decisionsPage } from "./decisions.js";
import { fleetPage } from "./fleet.js";
import { show } from "./live.js";
import { nodePage } from "./node.js";
import { nodesPage } from "./nodes.js";
import { notFound } from "./parts.js";
import { policyPage } from "./policies.js";
import { queuePage, queuesPage } from "./queues.js";
import { startThemeSwitch } from "./theme.js";
import { tryPage } from "./try.js";
import { workloadPage } from "./workload.js";
import { workloadsPage } from "./workloads.js";

/** @type {Page<null>} */
const NO_SUCH_PAGE = {
  title: "Not found",
  load: async () => null,
  view: () => notFound("The console has no such page."),
};

/**
 * The page at `#/SECTION` or `#/SECTION/NAME`.
 * @param {string} section
 * @param {string} name
 * @returns {Page<any>}
 */
function pageFor(section, name) {
  switch (section) {
    case "":
      return fleetPage();
    case "nodes":
      return name ? nodePage(name) : nodesPage();
    case "workloads":
      return name ? workloadPage(name) : workloadsPage();
    case "queues":
      return name ? queuePage(name) : queuesPage();
    case "decisions":
      return name ? decisionPage(name) : decisionsPage();
    case "replicas":
      return name ? replicaPage(name) : NO_SUCH_PAGE;
    case "advice":
      return advicePage();
    case "try":
      return tryPage();
    case "policies":
      return policyPage(name || "default");
    default:
      return NO_SUCH_PAGE;
  }
}

function navigate() {
  const address = readAddress();
  for (const tab of document.querySelectorAll("header nav a")) {
    tab.ariaCurrent = tab.getAttribute("href") === `#/${address?.section}` ? "page" : null;
  }
  dismissOutcome();
  show(address ? pageFor(address.section, address.name) : NO_SUCH_PAGE, address?.scrollTop);
}

addEventListener("hashchange", () => {
  navigate();
  document.querySelector("main")?.focus({ preventScroll: true });
});
startThemeSwitch(/** @type {HTMLElement} */ (document.querySelector("#theme")));
navigate();
