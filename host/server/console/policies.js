// One policy: all that it says, how its scorers fare, its shadow, and its versions.

import { actionButton } from "./actions.js";
import { activation } from "./activation.js";
import { href } from "./address.js";
import { get, path } from "./api.js";
import { changes } from "./changes.js";
import { h } from "./dom.js";
import { shortDigest } from "./format.js";
import {
  card,
  cardWithControls,
  commas,
  facts,
  faint,
  link,
  notice,
  pageTitle,
  split,
  tag,
  when,
} from "./parts.js";
import { allScorers, scorerName, scorerTable, vetoList } from "./scorers.js";
import { shadowSection } from "./shadow.js";
import { table } from "./table.js";
import { toYaml } from "./yaml.js";

/**
 * @typedef {object} PolicyDetails
 * @property {Policy} live
 * @property {Version[]} versions Newest first.
 * @property {Policies} all
 * @property {import("./shadow.js").Shadow} shadow
 */

/**
 * @param {string} name
 * @returns {Page<PolicyDetails>}
 */
export function policyPage(name) {
  const shadows = shadowSection();

  async function load() {
    const [live, { versions }, all] = await Promise.all([
      get(path`policies/${name}`),
      get(path`policies/${name}/versions`),
      get("policies"),
    ]);
    return { live, versions, all, shadow: await shadows.load(live) };
  }

  /** @param {PolicyDetails} details */
  function view({ live, versions, all, shadow }) {
    const tryLink = h("a", { href: href("try", "", { policy: name }) }, "Try changes");
    return [
      pageTitle(`Policy ${name}`, [
        tag(`version ${live.version}`, "good"),
        otherPolicies(all, name),
      ]),
      refusedFiles(all),
      split(
        [
          card("Scorers", scorerTable(live.policy, live.health)),
          card("Vetoes", vetoList(live.policy)),
          shadows.view(shadow, live),
          card("Versions", versionTable(versions, live)),
        ],
        cardWithControls(
          "The whole policy",
          tryLink,
          origin(live),
          h("pre", {}, toYaml(live.policy)),
        ),
      ),
    ];
  }

  return { title: `Policy ${name}`, load, view };
}

/**
 * @param {Policies} all
 * @param {string} shown
 */
function otherPolicies({ policies }, shown) {
  const links = policies
    .filter(({ name }) => name !== shown)
    .map(({ name }) => link("policies", name));
  return links.length > 0 ? faint("Others: ", commas(links)) : null;
}

/**
 * The files of all policies, since one that has never been accepted has no page of its own.
 * @param {Policies} all
 */
function refusedFiles({ policies, refused_files: neverAccepted }) {
  const files = new Map(Object.entries(neverAccepted));
  for (const { name, file } of policies) {
    if (file?.last_error) files.set(name, file);
  }
  return [...files].map(([name, file]) => {
    return notice(
      "bad",
      `The file of policy ${name} was refused: `,
      h("span", { class: "verbatim" }, file.last_error),
    );
  });
}

/** @param {Policy} live */
function origin({ digest, extends: base, file }) {
  const differs = file?.wanted_digest && file.wanted_digest !== digest;
  return facts([
    ["Digest", shortDigest(digest)],
    ["Built on", base],
    ["Source", file ? `${file.source}${differs ? ", which differs from this version" : ""}` : null],
  ]);
}

/**
 * @param {Version[]} versions
 * @param {Policy} live
 */
function versionTable(versions, live) {
  /** @param {Version} version */
  function whatChanged(version) {
    const earlier = versions[versions.indexOf(version) + 1];
    if (earlier) return changes(earlier, version);
    return faint(allScorers(version.policy).map(scorerName).join(", "));
  }
  /** @param {Version} version */
  function standing(version) {
    if (version.version === live.version) return tag("live", "good");
    return rollbackButton(version, live);
  }
  return table(versions, {
    key: ({ version }) => version,
    columns: [
      { title: "Version", cell: ({ version }) => version },
      {
        title: "How",
        cell: ({ how, by, at }) => [`${how.replace("_", " ")} by ${by}`, h("br"), faint(when(at))],
      },
      { title: "What changed", isProse: true, cell: whatChanged },
      { title: "State", isFigure: true, cell: standing },
    ],
  });
}

/**
 * @param {Version} target
 * @param {Policy} live
 */
function rollbackButton(target, live) {
  const name = `Roll back to version ${target.version}`;
  return actionButton({
    label: "Roll back",
    name,
    question: `${name}?`,
    ...activation("rollback", target, live, { version: target.version }),
  });
}
