// A policy's shadow: how it fares beside the live version, and promoting or stopping it.

import { actionButton } from "./actions.js";
import { activation } from "./activation.js";
import { href } from "./address.js";
import { get, orProblem, path, Problem, query, send } from "./api.js";
import { changes } from "./changes.js";
import { h } from "./dom.js";
import {
  counted,
  duration,
  figure,
  percent,
  replicaName,
  sentence,
  shortDigest,
} from "./format.js";
import { Lookup } from "./lookup.js";
import {
  card,
  cardWithControls,
  caveats,
  code,
  empty,
  link,
  note,
  notice,
  tag,
  tile,
  tiles,
  when,
} from "./parts.js";
import { scorerTable, vetoList } from "./scorers.js";
import { table } from "./table.js";
import { toYaml } from "./yaml.js";

/** @typedef {ShadowReport | Problem | null} Shadow Null if there is none. */

/** The server places the recent workloads twice to work out the outcomes. */
const OUTCOMES_KEPT_MS = 20_000;
const MOST_EXAMPLES = 5;

/** For each of these, less is better. */
const MEASURES = [
  { field: "unplaced", label: "Replicas unplaced", digits: 0 },
  { field: "nodes_used", label: "Nodes used", digits: 0 },
  { field: "stranded_gpus", label: "Stranded GPUs", digits: 1 },
  { field: "fullest_zone_percent", label: "% in the fullest zone", digits: 1 },
  { field: "expected_watts", label: "Expected watts", digits: 0 },
  { field: "expected_peak_temp_c", label: "Expected °C, hottest node", digits: 1 },
  { field: "expected_mean_temp_c", label: "Expected °C, mean replica", digits: 1 },
];

/** The shadow's part of a policy's page. */
export function shadowSection() {
  /** @type {Lookup<ShadowReport>} */
  const compared = new Lookup(OUTCOMES_KEPT_MS);

  /**
   * @param {Policy} live
   * @returns {Promise<Shadow>}
   */
  async function load(live) {
    if (!live.shadow_digest) return null;
    const target = path`policies/${live.name}/shadow`;
    /** @type {ShadowReport | Problem} */
    const report = await orProblem(get(target, { outcomes: false }));
    // It may have been promoted or stopped since the policy was read.
    if (report instanceof Problem) return report.status === 404 ? null : report;
    const question = `${live.digest} ${report.shadow.digest} ${report.decisions > 0}`;
    compared.ask(question, () => send("GET", target));
    return report;
  }

  /**
   * @param {Shadow} report
   * @param {Policy} live
   */
  function view(report, live) {
    if (report === null) return card("Shadow", noShadow(live));
    if (report instanceof Problem) {
      const lead = "There is a shadow, but its report could not be read. ";
      return card("Shadow", notice("bad", lead, sentence(report.message)));
    }
    const buttons = [stopButton(report.shadow, live), promoteButton(report.shadow, live)];
    return cardWithControls(
      "Shadow",
      buttons,
      note(
        `${shortDigest(report.shadow.digest)}, set by ${report.shadow.by}. These counts are of ` +
          `this server's requests beside version ${live.version}, since `,
        when(report.since),
        ".",
      ),
      caveats(report),
      totals(report),
      h("h3", {}, "Against the live version"),
      changes(live, report.shadow),
      outcomes(compared.result),
      h("h3", {}, "Latest disagreements"),
      exampleTable(report.examples.slice(0, MOST_EXAMPLES)),
      h(
        "details",
        { class: "more" },
        h("summary", {}, "Its scorers, vetoes and whole policy"),
        scorerTable(report.shadow.policy, report.scorers),
        h("h3", {}, "Its vetoes"),
        vetoList(report.shadow.policy),
        h("pre", {}, toYaml(report.shadow.policy)),
      ),
    );
  }

  return { load, view };
}

/** @param {Policy} live */
function noShadow({ name }) {
  return empty(
    "There is none. To see how a change would fare on real requests, make one in ",
    h("a", { href: href("try", "", { policy: name }) }, "Try it"),
    ", or run ",
    code("billet policy shadow FILE"),
    ".",
  );
}

/** @param {ShadowReport} report */
function totals(report) {
  const rate = report.decisions > 0 ? percent(report.disagreement_rate) : "–";
  const placed = `${figure(report.newly_placed)} newly placed`;
  const tone = report.newly_unplaced > 0 ? "bad" : undefined;
  return tiles(
    tile("Disagrees on", rate, `of ${counted(report.decisions, "decision")}`),
    tile("Newly unplaced", figure(report.newly_unplaced), placed, tone),
    tile(
      "Time a request",
      duration(report.shadow_mean_us),
      `live: ${duration(report.live_mean_us)}`,
    ),
    tile("Dropped", figure(report.dropped), "requests that it was too slow for"),
  );
}

/** @param {Shadow} report One that was asked for with its outcomes. */
function outcomes(report) {
  if (report instanceof Problem) {
    return notice("bad", `The outcomes could not be compared. ${sentence(report.message)}`);
  }
  if (!report?.outcomes) return null;
  const { workloads, from, to } = report.outcomes;
  const rows = [];
  for (const { field, label, digits } of MEASURES) {
    const live = from[field];
    const shadow = to[field];
    if (typeof live !== "number" || typeof shadow !== "number") continue;
    const better = shadow < live ? tag("shadow", "good") : tag("live", "warn");
    rows.push({ label, live: figure(live, digits), shadow: figure(shadow, digits), better });
  }
  return [
    h("h3", {}, `If each placed the last ${counted(workloads, "workload")} again`),
    table(rows, {
      key: (row) => row.label,
      columns: [
        { title: "Outcome", cell: (row) => row.label },
        { title: "Live", isFigure: true, cell: (row) => row.live },
        { title: "Shadow", isFigure: true, cell: (row) => row.shadow },
        { title: "Better", cell: (row) => (row.live === row.shadow ? null : row.better) },
      ],
    }),
  ];
}

/** @param {Disagreement[]} examples Newest first. */
function exampleTable(examples) {
  // A replica may be asked about again and again, so its name alone is no key.
  const seen = new Map();
  const rows = examples.map((example) => {
    const name = replicaName(example);
    seen.set(name, (seen.get(name) ?? 0) + 1);
    return { ...example, key: `${name} ${seen.get(name)}` };
  });
  return table(rows, {
    key: (row) => row.key,
    columns: [
      { title: "Replica", cell: replicaName },
      { title: "Live", cell: ({ from, to }) => choice(from, to) },
      { title: "Shadow", cell: ({ from, to }) => choice(to, from) },
    ],
    otherwise: "None so far.",
  });
}

/**
 * One side's node, with its veto of the other side's if that is why they differ.
 * @param {Choice} own
 * @param {Choice} other
 */
function choice(own, other) {
  if (!own.node) return h("span", { class: "bad" }, own.reason ?? "nowhere");
  const veto = own.placement?.rejected.find(({ code, nodes }) => {
    return code === "veto" && nodes.some((node) => node === other.node);
  });
  return [
    link("nodes", own.node),
    veto ? h("div", { class: "faint" }, `${other.node} is ${veto.reason}`) : null,
  ];
}

/**
 * @param {Pinned} shadow
 * @param {Policy} live
 */
function promoteButton(shadow, live) {
  return actionButton({
    label: "Promote",
    isPrimary: true,
    question: "Promote the shadow?",
    ...activation("promote", shadow, live),
  });
}

/**
 * @param {Pinned} shadow
 * @param {Policy} live
 */
function stopButton(shadow, live) {
  return actionButton({
    label: "Stop",
    name: "Stop the shadow",
    question: "Stop the shadow?",
    details: () =>
      note("Its settings and its report are dropped. The live version is not changed."),
    async perform() {
      const guard = query({ if_digest: shadow.digest });
      await send("DELETE", path`policies/${live.name}/shadow` + guard);
      return "The shadow is stopped.";
    },
  });
}
