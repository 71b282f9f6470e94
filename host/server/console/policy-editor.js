// The weights and formulas of Try it, and the ways to keep them.

import { actionButton } from "./actions.js";
import { path, send } from "./api.js";
import { changes } from "./changes.js";
import { h } from "./dom.js";
import {
  drafts,
  wholePolicy,
  withNewFormula,
  withoutChanges,
  withoutFormula,
  writtenPolicy,
} from "./experiment.js";
import { menu, named, withValue } from "./forms.js";
import { changeSettings } from "./live.js";
import { cardWithControls, faint, link, note, notice, row } from "./parts.js";
import { hue, swatch } from "./ranking.js";
import { toYaml } from "./yaml.js";

/** @import { Draft, Field } from "./experiment.js" */

const FORMULA_EXAMPLES = { score: "100 - node.metric.temp", veto: "node.metric.temp > 80" };

/**
 * @param {object} state
 * @param {Policy} state.live
 * @param {string[]} state.names Of all the policies.
 * @param {boolean} state.isAccepted Whether the server has answered under these very settings.
 * @param {Child} state.feedback What the server made of them.
 */
export function policyEditor({ live, names, isAccepted, feedback }) {
  const choice = menu("Start from", named(names), live.name, (policy) => {
    changeSettings({ ...withoutChanges(), policy });
  });
  return cardWithControls(
    "Policy",
    choice,
    drafts(live).map(scorerEditor),
    feedback,
    h(
      "div",
      { class: "row pager" },
      h("button", { onclick: () => changeSettings(withNewFormula(live)) }, "Add a formula"),
      h("button", { onclick: () => changeSettings(withoutChanges()) }, "Reset"),
    ),
    writtenPolicy(live) ? keeping(live, isAccepted) : null,
  );
}

/**
 * @param {Draft} draft
 * @param {Field} field
 */
function binding({ name, text }, field) {
  return {
    value: text[field],
    oninput: withValue((value) => changeSettings({ [`${field}.${name}`]: value })),
  };
}

/**
 * @param {Draft} draft
 * @param {number} place
 */
function scorerEditor(draft, place) {
  const { name, base } = draft;
  const slider = h("input", {
    type: "range",
    "aria-label": name,
    min: 0,
    max: Math.max(5, 2 * base.weight),
    step: 0.1,
    ...binding(draft, "weight"),
  });
  const field = h("input", {
    inputmode: "decimal",
    "aria-label": `Weight of ${name}`,
    ...binding(draft, "weight"),
  });
  const remove = { class: "quiet", onclick: () => changeSettings(withoutFormula(name)) };
  return h(
    "div",
    { key: name, class: `scorer ${hue(place)}` },
    h("div", { class: "weight" }, swatch(name, place), slider, field),
    base.plugin === "formula" ? [formulaField(draft, "score"), formulaField(draft, "veto")] : null,
    draft.isAdded ? h("button", remove, `Remove ${name}`) : null,
  );
}

/**
 * @param {Draft} draft
 * @param {"score" | "veto"} field
 */
function formulaField(draft, field) {
  const editor = h("textarea", {
    rows: 1,
    "aria-label": `${field} of ${draft.name}`,
    placeholder: `such as ${FORMULA_EXAMPLES[field]}`,
    spellcheck: "false",
    autocapitalize: "off",
    ...binding(draft, field),
  });
  return h("label", { class: "formula" }, faint(field), editor);
}

/**
 * What differs from the live policy, and the buttons that keep it.
 * @param {Policy} live
 * @param {boolean} isAccepted
 */
function keeping(live, isAccepted) {
  const policy = wholePolicy(live);
  const differences = changes(live, { policy, plugins: live.plugins });
  const onclick = () => download(`${live.name}.yaml`, toYaml(policy));
  return [
    h("h3", {}, `Against version ${live.version}`),
    differences,
    h(
      "fieldset",
      { disabled: !isAccepted },
      row(shadowButton(live, differences), h("button", { onclick }, "Download")),
    ),
  ];
}

/**
 * @param {Policy} live
 * @param {Child} differences
 */
function shadowButton(live, differences) {
  const written = writtenPolicy(live);
  return actionButton({
    label: "Make it the shadow",
    isPrimary: true,
    question: `Make this the shadow of ${live.name}?`,
    details: () => [
      note("Real requests are also scored under it, for comparison. It places nothing."),
      differences,
      live.shadow_digest ? notice("warn", "It replaces the present shadow and its report.") : null,
    ],
    async perform() {
      await send("PUT", path`policies/${live.name}/shadow`, written);
      return ["It is now the shadow. ", link("policies", live.name, "See its report")];
    },
  });
}

/**
 * @param {string} fileName
 * @param {string} text
 */
function download(fileName, text) {
  const anchor = document.createElement("a");
  anchor.href = URL.createObjectURL(new Blob([text], { type: "application/yaml" }));
  anchor.download = fileName;
  anchor.click();
  URL.revokeObjectURL(anchor.href);
}
