// Where workloads would go, under a policy that can be edited. Nothing is committed.

import { setting, storeSettings } from "./address.js";
import { ask, get, orMistake, Problem } from "./api.js";
import { loadCopies } from "./declaration.js";
import { h } from "./dom.js";
import { drafts, weightMistake, withoutChanges, writtenPolicy } from "./experiment.js";
import { counted, figure, replicaName } from "./format.js";
import { withValue } from "./forms.js";
import { changeSettings, isBehindInput } from "./live.js";
import {
  card,
  caveats,
  empty,
  faint,
  link,
  nodeLinks,
  note,
  notice,
  pageTitle,
  stack,
} from "./parts.js";
import { policyEditor } from "./policy-editor.js";
import { ranking } from "./ranking.js";
import { marginOfVictory, sideEffects } from "./record.js";
import { funnel } from "./refusals.js";
import { loadWhy, whyCard } from "./why.js";
import { toYaml } from "./yaml.js";

const CANDIDATES_SHOWN = 8;
const MOST_NEXT_NODES = 20;

const NO_RESULT = "There is none until the mistake in the workload or the policy is mended.";

const EXAMPLE = `workloads:
  - name: try-it
    requests: {cpu: 1, memory: 1Gi}
    # constraints:
    #   - {attribute: zone, value: a}
`;

/**
 * @typedef {object} Trial
 * @property {Policy} live The policy that the experiment starts from.
 * @property {string[]} names Of all the policies.
 * @property {Answer | Problem} answer
 * @property {Why | Problem | null} why
 */

/** @returns {Page<Trial>} */
export function tryPage() {
  /**
   * It stays on show, faded, while what is being typed has a mistake.
   * @type {Answer | null}
   */
  let lastAnswer = null;

  /** @param {Trial} trial */
  function view({ live, names, answer, why }) {
    const isWrong = answer instanceof Problem;
    if (!isWrong) lastAnswer = answer;
    const isCurrent = !isWrong && !isBehindInput();
    const mistakes = placeMistake(answer, live);
    return [
      h(
        "div",
        {},
        pageTitle("Try it"),
        faint("Every node is scored as you edit. Nothing is committed, and nothing live changes."),
      ),
      h(
        "div",
        { class: "split reversed" },
        stack(
          card("Workload", workloadEditor(), mistakes.ofWorkloads),
          policyEditor({
            live,
            names,
            isAccepted: isCurrent,
            feedback: [mistakes.ofPolicy, isWrong ? null : shortOutcome(answer)],
          }),
        ),
        stack(
          h(
            "div",
            { class: "stack", "aria-busy": String(!isCurrent) },
            lastAnswer ? outcome(lastAnswer, live, names) : card("Result", empty(NO_RESULT)),
          ),
          whyCard("For the workload and the policy on this page.", why),
        ),
      ),
    ];
  }

  return { title: "Try it", load, view };
}

function workloadsText() {
  return setting("workloads") ?? EXAMPLE;
}

/** @returns {Promise<Trial>} */
async function load() {
  await expandCopy();
  /** @type {Policies} */
  const { policies } = await get("policies");
  const names = policies.map((policy) => policy.name);
  const chosen = setting("policy") ?? "default";
  const live = policies.find((policy) => policy.name === chosen);
  if (!live) throw new Problem(404, `there is no policy named "${chosen}"`);

  const mistake = weightMistake(live);
  if (mistake) return { live, names, answer: new Problem(400, mistake), why: null };

  const request = {
    workloads_text: workloadsText(),
    policy: live.name,
    try_policy: writtenPolicy(live),
  };
  /** @type {Answer | Problem} */
  const answer = await orMistake(ask("placements", { ...request, explain: CANDIDATES_SHOWN }));
  const first = answer instanceof Problem ? null : (answer.placements[0] ?? answer.unplaced[0]);
  const why = first
    ? await loadWhy({ ...request, workload: first.workload, replica: first.replica })
    : null;
  return { live, names, answer, why };
}

/** Turns `copy=NAME` in the address into the text of that workload's copy, and its policy. */
async function expandCopy() {
  const name = setting("copy");
  if (!name) return;
  const [{ workloads, policy }, { policies }] = await Promise.all([
    loadCopies(name),
    get("policies"),
  ]);
  // The user may have left meanwhile.
  if (setting("copy") !== name) return;
  // A workload may also name a preset, which is not among the stored policies.
  const stored = /** @type {Policy[]} */ (policies).find((other) => other.name === policy);
  storeSettings({ copy: null, workloads: toYaml({ workloads }), policy: stored?.name ?? null });
}

function workloadEditor() {
  return h("textarea", {
    rows: 9,
    "aria-label": "Workloads, in YAML or JSON",
    spellcheck: "false",
    autocapitalize: "off",
    value: workloadsText(),
    oninput: withValue((workloads) => changeSettings({ workloads })),
  });
}

/**
 * Puts a mistake under the editor that it was made in.
 * @param {Answer | Problem} answer
 * @param {Policy} live
 */
function placeMistake(answer, live) {
  let ofWorkloads = null;
  let ofPolicy = null;
  if (answer instanceof Problem) {
    const text = answer.message
      .replace(/^workloads_text:(\d+)/, "Line $1")
      .replace(/^(workloads_text|try_policy|body)(:\d+)?: /, "");
    const message = notice("bad", h("span", { class: "verbatim" }, text));
    if (writtenPolicy(live) && !answer.message.startsWith("workloads_text")) {
      ofPolicy = message;
    } else {
      ofWorkloads = message;
    }
  }
  return {
    ofWorkloads: h("div", { role: "status" }, ofWorkloads),
    ofPolicy: h("div", { role: "status" }, ofPolicy),
  };
}

/**
 * @param {Answer} answer
 * @param {Policy} live
 * @param {string[]} names
 */
function outcome(answer, live, names) {
  const first = answer.placements.at(0);
  const refused = answer.unplaced.at(0);
  const result = h(
    "section",
    { class: "card", "aria-label": "Result" },
    first ? h("h2", {}, `${replicaName(first)} would go to `, link("nodes", first.node)) : null,
    refused ? shortfall(answer, refused) : null,
    !first && !refused ? nothingToPlace(answer) : null,
    otherPolicies(answer, live, names),
    caveats({ faults: answer.faults }),
    first ? explanation(first, answer, live) : null,
    caveats({ warnings: answer.warnings }),
  );
  const rejected = first?.rejected ?? refused?.rejected;
  return [result, rejected ? card("Refusals", funnel(rejected, first?.feasible ?? 0)) : null];
}

/**
 * On a small screen the result is far below the weights, so this line goes beside them.
 * @param {Answer} answer
 */
function shortOutcome({ placements }) {
  const first = placements.at(0);
  return h("p", { class: "when-stacked" }, h("b", {}, `Winner: ${first?.node ?? "none"}`));
}

/**
 * @param {Answer} answer
 * @param {Unplaced} refused The first replica that gets no node.
 */
function shortfall({ placements, unplaced }, refused) {
  const all = placements.length + unplaced.length;
  const count =
    all > 1 ? `${figure(placements.length)} of ${counted(all, "replica")} would be placed. ` : "";
  return notice("bad", `${count}${replicaName(refused)} would wait: ${refused.reason}`);
}

/** @param {Answer} answer */
function nothingToPlace({ workloads }) {
  return empty(
    "There is nothing to place. ",
    workloads.map(({ name, summary }) => `${name}: ${summary}. `),
  );
}

/**
 * A workload that names its own policy is placed by that one, whatever is edited here.
 * @param {Answer} answer
 * @param {Policy} live
 * @param {string[]} names
 */
function otherPolicies({ placements }, live, names) {
  const byWorkload = new Map();
  for (const { workload, policy } of placements) {
    if (policy && policy.name !== live.name) byWorkload.set(workload, policy.name);
  }
  return [...byWorkload].map(([workload, policy]) => {
    const onclick = () => changeSettings({ ...withoutChanges(), policy });
    return notice(
      "warn",
      `${workload} names the policy ${policy}, so the weights on this page do not apply to it. `,
      names.includes(policy) ? h("button", { onclick }, `Start from ${policy}`) : null,
    );
  });
}

/**
 * @param {Placement} first
 * @param {Answer} answer
 * @param {Policy} live
 */
function explanation(first, { placements }, live) {
  const nextNodes = placements.slice(1).map((placement) => placement.node);
  const scorers = drafts(live).map((draft) => draft.name);
  const isRanked = first.candidates.length > 0;
  return [
    isRanked ? marginOfVictory(first) : null,
    nextNodes.length > 0
      ? note("The next would go to ", nodeLinks(nextNodes, MOST_NEXT_NODES), ".")
      : null,
    sideEffects(first),
    isRanked ? ranking(first.candidates, scorers) : null,
  ];
}
