// A policy's page: its settings, its shadow and its versions.

import assert from "node:assert/strict";
import { test } from "node:test";
import { PREFERS_COLD, SMALL } from "./fleets.js";
import { column, expectTexts, start } from "./harness.js";
import { refuse } from "./network.js";

test("the whole policy is shown, with its vetoes and every difference", async (t) => {
  const { api, open, card, sees } = await start(t, SMALL);
  await api("PUT", "policies/default", {
    preemption: true,
    max_metric_age: { temp: "1m" },
    scorers: [
      { plugin: "thermal", config: { limit: 85 } },
      { plugin: "load", unknown: "exclude" },
      { plugin: "formula", name: "busy", config: { veto: "node.metric.cpu_load > 95" } },
      { plugin: "policy", config: { rules: [{ attribute: "zone", value: "c", veto: true }] } },
    ],
    order: [{ plugin: "short-first" }],
  });
  await open("/policies");
  await expectTexts(card("Vetoes").locator("dd"), [
    "Refuses a node that would be over 85 °C",
    "Refuses a node whose score is unknown",
    "Refuses a node if node.metric.cpu_load > 95",
    "Refuses a node that matches {attribute: zone, value: c}",
  ]);
  await sees(/preemption: true/, card("The whole policy"));
  await expectTexts(card("Versions").locator(".changes > div"), [
    "thermal config.limit: unset → 85",
    "load unknown: worst → exclude",
    '+ busy (plugin: formula, weight: 1, config.veto: "node.metric.cpu_load > 95")',
    "+ policy (plugin: policy, weight: 1, config.rules: [{attribute: zone, value: c, veto: true}])",
    "sequence of scorers: load, thermal → thermal, load",
    "+ order: short-first (plugin: short-first, weight: 1)",
    "max_metric_age.temp: unset → 1m",
    "preemption: unset → true",
  ]);
});

test("a policy's file that is refused is shown, with the reason", async (t) => {
  const { open, sees, write } = await start(t, { ...SMALL, flags: ["--watch"] });
  await open("/policies");
  await sees("version 1");
  write("policy.json", { scorers: [{ plugin: "thermel" }] });
  await sees(/The file of policy default was refused: .*thermel/);
});

test("a shadow is promoted and rolled back, unless it is replaced behind the dialog", async (t) => {
  const { page, api, open, card, sees, button, confirm } = await start(t, SMALL);
  await api("PUT", "policies/default/shadow", PREFERS_COLD);
  await open("/policies");
  await button("Promote").click();
  const dialog = page.getByRole("dialog");
  await sees("thermal weight: 1 → 2", dialog);
  await api("PUT", "policies/default/shadow", { scorers: [{ plugin: "thermal", weight: 7 }] });
  await sees("thermal weight: 1 → 7", page.locator("main"));
  await dialog.getByRole("button", { name: "Promote" }).click();
  await sees("Nothing was done, because what you saw has changed meanwhile.");
  assert.equal((await api("GET", "policies/default")).version, 1);

  await confirm("Promote");
  await sees("Version 2 is live.");
  await sees("There is none.", card("Shadow"));
  await confirm("Roll back to version 1", "Roll back");
  await sees("Version 3 is live.");
  const { how, policy } = await api("GET", "policies/default");
  assert.equal(how, "rolled_back");
  assert.equal(policy.scorers.length, 2);
});

test("of 30 disagreements the latest are shown, and a rollback starts the counts over", async (t) => {
  const { page, api, open, card, sees, confirm } = await start(t, SMALL);
  await api("PUT", "policies/default", { scorers: [{ plugin: "load" }] });
  await api("PUT", "policies/default/shadow", PREFERS_COLD);
  for (let number = 1; number <= 30; number += 1) {
    await api("PUT", `workloads/w${number}`, {});
  }
  await open("/policies");
  await sees("100%of 30 decisions");
  const examples = card("Shadow").locator("table", {
    has: page.getByRole("columnheader", { name: "Replica", exact: true }),
  });
  await expectTexts(column(examples, 1), ["w30/0", "w29/0", "w28/0", "w27/0", "w26/0"]);
  await sees("If each placed the last 30 workloads again");

  await confirm("Roll back to version 1", "Roll back");
  await sees("of 0 decisions");
  await sees("None so far.");
  await confirm("Stop the shadow", "Stop");
  await sees("There is none.");
});

test("a shadow whose report is refused is an error, and not the lack of a shadow", async (t) => {
  const { page, api, open, card, sees, button } = await start(t, SMALL);
  await api("PUT", "policies/default/shadow", PREFERS_COLD);
  const mend = await refuse(page, /^GET .*\/shadow/, 429, "too many queries are waiting");
  await open("/policies");
  await sees("its report could not be read. Too many queries are waiting.", card("Shadow"));
  assert.equal(await page.getByText("There is none").count(), 0);
  assert.equal(await button("Promote").count(), 0);
  await mend();
  await button("Promote").waitFor();
});
