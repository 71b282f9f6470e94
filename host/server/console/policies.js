// A policy's life: how its scorers fare, its shadow, and its versions.

import { call, describe, get, path } from "./api.js";
import { allScorers, changes, scorerName } from "./changes.js";
import { fill, h } from "./dom.js";
import { card, confirm, counted, duration, empty, faint, figure, link, notice, percent, row, table, tag, tile, when } from "./parts.js";
import { swatch } from "./ranking.js";

/** @param {Pinned} pinned @param {Health[]} health */
function scorerTable({ policy }, health) {
  const rows = allScorers(policy).map((scorer, at) => {
    const it = health.find((own) => own.scorer === scorerName(scorer));
    const cost = it ? [figure(it.calls), duration(it.mean_us), figure(it.mean_fuel), figure(it.faults)] : ["", "", "", ""];
    const state = !it ? tag("could not start", "bad") : it.suspended ? tag("suspended", "bad") : it.faults ? tag("has faulted", "warn") : tag("healthy", "good");
    const name = at < policy.scorers.length ? swatch(scorerName(scorer), at) : [scorerName(scorer), " ", faint("order")];
    return [name, scorer.weight, ...cost, [state, " ", it?.last_fault]];
  });
  return table(["Scorer", "#Weight", "#Calls", "#Time a call", "#Fuel a call", "#Faults", "State"], rows, "It has no scorers, so the first feasible node by name wins.");
}

/** The server places the recent workloads twice to work out the outcomes, so they are asked for seldom. */
const OUTCOMES_EVERY_MS = 20_000;

/** Each measure's field, label and decimals. Less is better. @type {[string, string, number][]} */
const MEASURES = [
  ["unplaced", "Replicas unplaced", 0], ["nodes_used", "Nodes used", 0], ["stranded_gpus", "Stranded GPUs", 1],
  ["fullest_zone_percent", "% in the fullest zone", 1], ["expected_watts", "Expected watts", 0],
  ["expected_peak_temp_c", "Expected °C, hottest node", 1], ["expected_mean_temp_c", "Expected °C, mean replica", 1],
];

/** @param {Outcomes} outcomes */
function outcomeTable({ workloads, from, to }) {
  const rows = MEASURES.filter(([field]) => field in from && field in to).map(([field, label, digits]) => {
    const live = figure(from[field], digits);
    const shadow = figure(to[field], digits);
    const better = to[field] < from[field] ? tag("shadow", "good") : tag("live", "warn");
    return [label, live, shadow, live === shadow ? "" : better];
  });
  return [
    h("h3", {}, `If each placed the last ${counted(workloads, "workload")} again`),
    table(["Outcome", "#Live", "#Shadow", "Better"], rows, ""),
  ];
}

/** @param {ShadowReport} report @param {Outcomes | undefined} outcomes @param {Policy} live */
function shadowReport(report, outcomes, live) {
  const choice = (/** @type {Choice} */ it) => (it.node === null ? h("span", { class: "bad" }, it.reason ?? "nowhere") : link("nodes", it.node));
  const examples = report.examples.slice(-5).map((it) => [`${it.workload}/${it.replica}`, choice(it.from), choice(it.to)]);
  return [
    h("p", { class: "faint" }, `Set by ${report.shadow.by}. It has answered this server's requests beside the live version since `, when(report.since), "."),
    h("div", { class: "tiles" },
      tile("Disagrees on", percent(report.disagreement_rate), `of ${counted(report.decisions, "decision")}`),
      tile("Newly unplaced", figure(report.newly_unplaced), `${figure(report.newly_placed)} newly placed`, report.newly_unplaced ? "bad" : ""),
      tile("Time a request", duration(report.shadow_mean_us), `live: ${duration(report.live_mean_us)}`),
      tile("Dropped", figure(report.dropped), "requests that it was too slow for"),
    ),
    outcomes && outcomeTable(outcomes),
    h("h3", {}, "Against the live version"), changes(live, report.shadow),
    h("h3", {}, "Latest disagreements"), table(["Replica", "Live", "Shadow"], examples, "None so far."),
    h("h3", {}, "Its scorers"), scorerTable(report.shadow, report.scorers),
  ];
}

/** @param {string} name @returns {Page} */
export function policyPage(name) {
  const [head, told, scorers, shadow, history] = [h("div"), h("div", { role: "status" }), h("div"), h("section", { class: "card" }), h("div")];
  /** @type {Policy} */
  let live;
  /** @type {ShadowReport | null} */
  let report;
  /** The last outcomes, and the pair of policies that they are for. @type {{pair: string, at: number, outcomes?: Outcomes}} */
  let compared = { pair: "", at: 0 };

  /**
   * It acts only on the version that the question showed.
   * @param {string} action @param {string} route @param {string} question @param {() => Pinned | undefined} target
   */
  const button = (action, route, question, target) => {
    async function onclick() {
      const [from, to] = [live, target()];
      if (!to || !(await confirm(question, action, h("p", { class: "faint" }, `It serves every request at once. Against version ${from.version}:`), changes(from, to)))) return;
      try {
        /** @type {{version: number}} */
        const { version } = await call("POST", path`policies/${name}/` + route, { ifMatch: from.version });
        fill(told, notice("good", `Version ${version} is live.`));
        await refresh();
      } catch (error) {
        fill(told, notice("bad", describe(error).replace(/^If-Match does not match.*/, "The policy has changed meanwhile; look again.")));
      }
      told.scrollIntoView({ block: "nearest" });
    }
    return h("button", { onclick, class: route === "promote" && "primary", "aria-label": question.replace("?", "") }, action);
  };

  /** @param {Version} it @param {number} at @param {Version[]} all */
  const versionRow = (it, at, all) => [
    it.version, when(it.at), `${it.how.replace("_", " ")} by ${it.by}`,
    all[at + 1] ? changes(all[at + 1], it) : faint(allScorers(it.policy).map(scorerName).join(", ")),
    it.version === live.version ? tag("live", "good") : button("Roll back", `rollback?version=${it.version}`, `Roll back to version ${it.version}?`, () => it),
  ];

  async function refresh() {
    /** @type {[Policy, {versions: Version[]}, {policies: Policy[]}]} */
    const [policy, { versions }, { policies }] = await Promise.all([get(path`policies/${name}`), get(path`policies/${name}/versions`), get("policies")]);
    // It may have been promoted meanwhile.
    const pair = `${policy.version} ${policy.shadow_digest}`;
    const isDue = compared.pair !== pair || !compared.outcomes || Date.now() - compared.at > OUTCOMES_EVERY_MS;
    report = policy.shadow_digest ? await get(path`policies/${name}/shadow` + `?outcomes=${isDue}`).catch(() => null) : null;
    if (isDue) compared = { pair, at: Date.now(), outcomes: report?.outcomes };
    live = policy;
    const others = policies.filter((it) => it.name !== name).map((it) => link("policies", it.name));
    fill(head,
      row(h("h1", {}, `Policy ${name}`), tag(`version ${live.version}`, "good"), others.length > 0 && [faint("Others:"), others]),
      live.file?.last_error && notice("bad", `Its file was not applied: ${live.file.last_error}`),
    );
    fill(scorers, scorerTable(live, live.health));
    fill(shadow,
      h("div", { class: "row" }, h("h2", {}, "Shadow"), report && button("Promote", "promote", "Promote the shadow?", () => report?.shadow)),
      report ? shadowReport(report, compared.outcomes, live) : empty("There is none. To see how a change would fare on real requests, run ", h("code", {}, "billet policy shadow FILE"), "."),
    );
    fill(history, table(["#Version", "When", "How", "What changed", ""], versions.map(versionRow)));
  }

  return { title: `Policy ${name}`, refresh, body: [head, told, card("Scorers", scorers), shadow, card("Versions", history)] };
}
