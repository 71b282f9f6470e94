// Where a workload would go, under weights that can be dragged. Nothing is committed.

import { Problem, call, describe, get, path } from "./api.js";
import { scorerName } from "./changes.js";
import { sideEffects } from "./decisions.js";
import { fill, h, latest } from "./dom.js";
import { card, empty, faint, link, notice, stack } from "./parts.js";
import { funnel, hue, ranking, swatch } from "./ranking.js";
import { whyNot } from "./why.js";
import { declared } from "./workloads.js";

const SHOWN = 8;
/** Typing and dragging ask at most this often. */
const PAUSE_MS = 120;

/** It outlasts the page, so that following a link loses no edit. */
let draft = `workloads:
  - name: try-it
    requests: {cpu: 1, memory: 1Gi}
    # constraints:
    #   - {attribute: zone, value: a}
`;

/** Adds fields to a request that is written in JSON or in YAML. @param {string} text @param {object} fields */
function extended(text, fields) {
  try {
    return JSON.stringify({ ...JSON.parse(text), ...fields }, null, 1);
  } catch {
    // At the end, so that an error's line is the editor's.
    return text + Object.entries(fields).map(([name, value]) => `\n${name}: ${JSON.stringify(value)}`).join("");
  }
}

/** @param {Answer} answer @param {string[]} scorers */
function outcome({ placements, unplaced, workloads, faults, warnings }, scorers) {
  const [[first, ...rest], [refused]] = [placements, unplaced];
  const others = rest.slice(0, 20).map((it, at) => [at > 0 && ", ", link("nodes", it.node)]);
  return [
    h("section", { class: "card" },
      first && h("h2", {}, `${first.workload}/${first.replica} would go to `, link("nodes", first.node)),
      others.length > 0 && h("p", { class: "faint" }, "The next would go to ", others, rest.length > others.length ? " and more." : "."),
      refused && notice("bad", `${refused.workload}/${refused.replica} fits nowhere: ${refused.reason}`),
      !first && !refused && empty("There is nothing to place. ", workloads.map((it) => `${it.name}: ${it.summary}. `)),
      faults.map((it) => notice("bad", `${it.scorer} faulted: ${it.error}`)),
      warnings.map((it) => notice("warn", it)),
      first && [sideEffects(first), ranking(first.candidates, scorers)],
    ),
    (first ?? refused) && card("Refusals", funnel((first ?? refused).rejected, first?.feasible ?? 0)),
  ];
}

/** @param {URLSearchParams} settings @returns {Page} */
export function tryPage(settings) {
  const editor = h("textarea", { rows: 10, spellcheck: "false", "aria-label": "Workloads, in YAML or JSON" }, draft);
  const [choice, sliders, mistake, result] = [h("select"), h("div", { class: "weights" }), h("div", { role: "status" }), stack()];
  /** @type {Policy[]} */
  let policies = [];
  /** @type {Map<string, number>} */
  let weights = new Map();
  /** @type {{workload: string, replica: number} | undefined} */
  let subject;
  let timer = 0;

  /** @template T @param {string} route @param {object} fields @returns {Promise<T>} */
  const send = (route, fields) =>
    call("POST", route, { body: extended(editor.value, { ...fields, policy: choice.value, weights: Object.fromEntries(weights) }) });
  const why = whyNot("For the workload and the weights on this page.", (node) =>
    subject ? send("why", { node, workload: subject.workload, replica: subject.replica }) : Promise.reject(new Error("there is nothing to place")),
  );

  const place = latest(
    /** @returns {Promise<Answer | Problem>} */
    () => send("placements", { explain: SHOWN }).catch((error) => ([400, 409, 422].includes(error.status) ? error : Promise.reject(error))),
    (answer) => {
      const isWrong = answer instanceof Problem;
      fill(mistake, isWrong && notice("bad", answer.message.replace(/^body:(\d+)/, "Line $1").replace(/^body: /, "")));
      result.classList.toggle("outdated", isWrong);
      if (isWrong) return;
      subject = answer.placements[0] ?? answer.unplaced[0];
      fill(result, outcome(answer, [...weights.keys()]));
      why.refresh();
    },
  );

  function placeSoon() {
    timer ||= window.setTimeout(() => {
      timer = 0;
      place().catch((error) => fill(mistake, notice("bad", describe(error))));
    }, PAUSE_MS);
  }

  /** @param {[string, number]} scorer @param {number} at */
  function slider([name, weight], at) {
    const shown = h("output", { class: "figure", "aria-hidden": "true" }, weight);
    const input = h("input", { type: "range", min: 0, max: Math.max(5, 2 * weight), step: Number.isInteger(10 * weight) ? 0.1 : "any", value: weight });
    input.oninput = () => {
      weights.set(name, Number(input.valueAsNumber.toPrecision(3)));
      shown.value = String(weights.get(name));
      placeSoon();
    };
    return h("label", { class: hue(at) }, swatch(name, at), input, shown);
  }

  function resetWeights() {
    const scorers = policies.find((it) => it.name === choice.value)?.policy.scorers ?? [];
    weights = new Map(scorers.map((it) => [scorerName(it), it.weight]));
    sliders.replaceChildren(...[...weights].map(slider));
  }

  async function start() {
    const name = settings.get("workload");
    if (name) {
      const original = declared(await get(path`workloads/${name}`));
      const copy = { ...original, name: `${name}-copy`, class: original.class ?? name, count: original.count ? 1 : undefined, gang: undefined, policy: undefined };
      settings.set("policy", String(original.policy ?? ""));
      draft = editor.value = JSON.stringify({ workloads: [copy] }, null, 1);
      history.replaceState(null, "", "#/try");
    }
    ({ policies } = /** @type {{policies: Policy[]}} */ (await get("policies")));
    fill(choice, policies.map((it) => h("option", { value: it.name, selected: it.name === "default" }, it.name)));
    choice.value = policies.find((it) => it.name === settings.get("policy"))?.name ?? choice.value;
    resetWeights();
  }

  const reset = () => {
    resetWeights();
    placeSoon();
  };
  choice.onchange = reset;
  editor.oninput = () => {
    draft = editor.value;
    placeSoon();
  };
  const controls = h("div", { class: "row spaced" }, h("label", {}, faint("Of policy"), choice), h("button", { onclick: reset }, "Reset"));
  return {
    title: "Try it",
    refresh: async () => (policies.length ? place() : start().then(place)),
    body: [
      h("div", {}, h("h1", {}, "Try it"), faint("Every node is scored as you type and drag. Nothing is committed, and the live policy does not change.")),
      h("div", { class: "split reversed" }, stack(card("Workload", editor, mistake), card("Weights", controls, sliders)), stack(result, why.element)),
    ],
  };
}
