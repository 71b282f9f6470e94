// Try it: experiments with workloads, weights and formulas.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { ADMIN, PREFERS_COLD, READER, SMALL } from "./fleets.js";
import { expectTexts, start } from "./harness.js";
import { refuse } from "./network.js";

const ONE_WORKLOAD = "{workloads: [{name: x}]}";

function tryAddress(workloads = ONE_WORKLOAD) {
  return `/try?${new URLSearchParams({ workloads })}`;
}

test("the workload is read as typed, in any style, and a mistake names its line", async (t) => {
  const { page, api, open, sees } = await start(t, SMALL);
  const { revision } = await api("GET", "status");
  await open("/try");
  await sees("try-it/0 would wait");
  const editor = page.getByLabel("Workloads, in YAML or JSON");
  await editor.fill(ONE_WORKLOAD);
  await sees("x/0 would go to idle");
  await editor.fill("workloads:\n  - name: w\n    reqests: {}");
  await sees(/Line 3: .*did you mean "requests"/);
  await editor.fill('{"workloads": [{"name": "j"}]}');
  await sees("j/0 would go to idle");
  await editor.fill("---\nworkloads:\n  - name: w\n...\n");
  await sees("w/0 would go to idle");
  assert.equal((await api("GET", "status")).revision, revision);
});

test("weights are dragged or typed, and the experiment survives Back and a reload", async (t) => {
  const { page, open, card, sees, button, follow, askWhyNot } = await start(t, SMALL);
  await open(tryAddress());
  await page.getByRole("slider", { name: "thermal" }).fill("3");
  await sees("x/0 would go to cold");
  const weight = page.getByLabel("Weight of thermal");
  assert.equal(await weight.inputValue(), "3");
  await weight.fill("-1");
  await sees("The weight of thermal must be a number, 0 or more.", card("Policy"));
  await weight.fill("");
  await weight.pressSequentially("12.25");
  await askWhyNot("idle");
  await sees("idle loses to cold by 317.5 points");

  await follow("cold");
  await sees("What Billet has learned");
  await page.goBack();
  await sees("x/0 would go to cold");
  await page.reload();
  await sees("idle loses to cold by 317.5 points");
  assert.equal(await weight.inputValue(), "12.25");
  await button("Reset").click();
  await sees("x/0 would go to idle");
});

test("a formula is tried, downloaded, and made the shadow", async (t) => {
  const { page, api, open, card, sees, button, follow, confirm } = await start(t, SMALL);
  await open(tryAddress());
  await button("Add a formula").click();
  await page.getByLabel("veto of formula").fill("node.metrics.temp > 60");
  await sees(/did you mean node.metric.temp/, card("Policy"));
  assert.equal(await button("Download").isDisabled(), true);
  await page.getByLabel("veto of formula").fill("node.metric.temp > 60");
  await page.getByLabel("score of formula").fill('node.label.zone == "a" ? 5 : 0');
  await sees("x/0 would go to cold");
  await sees(/vetoed by formula/, card("Refusals"));

  const [download] = await Promise.all([page.waitForEvent("download"), button("Download").click()]);
  const file = readFileSync(await download.path(), "utf8");
  const { digest } = await api("PUT", "policies/downloaded", file);

  const mend = await refuse(page, /^PUT/, 422, "the policy faults");
  await confirm("Make it the shadow");
  await sees("Nothing was done. The policy faults.");
  await mend();
  await confirm("Make it the shadow");
  await follow("See its report");
  await sees(/\+ formula .*config.veto: "node.metric.temp > 60"/, card("Shadow"));
  const live = await api("GET", "policies/default");
  assert.equal(live.shadow_digest, digest);
  assert.equal(live.version, 1);
});

test("when the policy changes, the page follows it and keeps only the user's edits", async (t) => {
  const { page, api, open, sees } = await start(t, SMALL);
  await open(tryAddress());
  await page.getByLabel("Weight of load").fill("1.5");
  await sees("load weight: 1 → 1.5");
  await sees("x/0 would go to idle");
  await api("PUT", "policies/default", {
    scorers: [{ plugin: "load" }, { plugin: "thermal", weight: 9 }],
  });
  await sees("x/0 would go to cold");
  assert.equal(await page.getByLabel("Weight of thermal").inputValue(), "9");
  assert.equal(await page.getByLabel("Weight of load").inputValue(), "1.5");
});

test("a workload that names another policy is placed by that one, and the page says so", async (t) => {
  const { page, api, open, sees, button } = await start(t, SMALL);
  await api("PUT", "policies/cool-first", PREFERS_COLD);
  await open(tryAddress("{workloads: [{name: x, policy: cool-first}]}"));
  await page.getByLabel("Weight of load").fill("50");
  await sees("x names the policy cool-first, so the weights on this page do not apply to it.");
  await sees("x/0 would go to cold");
  await button("Start from cool-first").click();
  await expectTexts(page.locator(".weight .swatch"), ["thermal"]);
  await button("Add a formula").click();
  await page.getByLabel("veto of formula").fill("node.metric.temp < 50");
  await sees("x/0 would go to idle");
});

test("a copy of a gang is the whole gang, which gets no node if it does not fit", async (t) => {
  const { page, api, open, sees, follow } = await start(t, SMALL);
  const workloads = [
    { name: "leader", gang: "train", requests: { cpu: 1 } },
    { name: "workers", gang: "train", count: 4, requests: { cpu: 1 } },
  ];
  await api("POST", "workloads", { workloads });
  await open("/workloads/leader");
  await follow("Try a copy of it");
  await sees(/0 of 5 replicas would be placed.*gang train-copy does not fit whole/);
  assert.equal(await page.getByText("would go to").count(), 0);
  await api("PATCH", "nodes/off", { eligible: true });
  await sees("-copy/0 would go to");
});

test("a reader's workload that makes a scorer fault suspends nothing live", async (t) => {
  // There is fuel enough to search a short label, and not a very long one.
  const config = { score: 'workload.label.note.contains("zz") ? 1 : 0' };
  const limits = { fuel_per_call: 400_000, fuel_per_row: 1000 };
  const policy = { scorers: [{ plugin: "formula", config, limits }] };
  const { page, api, open, sees, signIn } = await start(t, {
    ...SMALL,
    policy,
    tokens: [ADMIN, READER],
  });
  await open("/try");
  await signIn(READER);

  // Five faults in a row would suspend a scorer.
  for (const name of ["a", "b", "c", "d", "e", "f"]) {
    const workloads = [{ name, labels: { note: `z${name}`.repeat(30_000) } }];
    await page.getByLabel("Workloads, in YAML or JSON").fill(JSON.stringify({ workloads }));
    await sees(new RegExp(`^${name}/0 would`));
  }
  await sees("formula faulted");
  const [health] = (await api("GET", "policies/default")).health;
  assert.ok(health.queries.faults >= 5);
  assert.equal(health.faults, 0);
  assert.equal(health.suspended, false);
  assert.deepEqual((await api("PUT", "workloads/real", {})).faults, []);
});
