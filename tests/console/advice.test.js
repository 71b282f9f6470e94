// Advice, and making and applying plans.

import assert from "node:assert/strict";
import { test } from "node:test";
import { LOPSIDED, SMALL } from "./fleets.js";
import { expectNoSidewaysScroll, PHONE, start } from "./harness.js";
import { delayReplies, loseReplies, refuse } from "./network.js";

/** A job waits for a whole node, and each node has one small replica. */
const THIN = {
  nodes: ["a", "b"].map((name) => ({ name, capacity: { cpu: 16 } })),
  workloads: [
    { name: "web", count: 2, requests: { cpu: 4 } },
    { name: "train", requests: { cpu: 14 } },
  ],
  allocations: ["a", "b"].map((node) => ({ workload: "web", node })),
};

test("a finding leads to a plan, and applying it makes just those moves", async (t) => {
  const { page, api, open, card, sees, confirm } = await start(t, { fleet: THIN, browser: PHONE });
  await open("/advice");
  const finding = card("Findings").getByRole("listitem").filter({ hasText: "--for train" });
  await finding.getByRole("button", { name: "Plan it" }).click();
  await sees("After the moves there is room for train.");
  assert.deepEqual((await api("GET", "migrations")).migrations, []);

  await expectNoSidewaysScroll(page);
  const shown = await card("Plan").getByText("→").textContent();
  await confirm("Apply");
  await sees("Applied: 1 move started, and 0 queued.");
  const { migrations } = await api("GET", "migrations");
  assert.deepEqual(
    migrations.map((move) => `${move.migrating_from} → ${move.node}`),
    [shown],
  );
});

test("a plan shows before and after, and one that the fleet has outrun is refused", async (t) => {
  const { page, api, open, sees, button, confirm } = await start(t, { fleet: LOPSIDED });
  await open("/advice");
  const slow = await delayReplies(page, /^POST \/v1\/rebalance/);
  await button("Make a plan").click();
  await sees("Planning…");
  slow.release();
  await sees("Balance score0.44560.0000");

  await api("PATCH", "nodes/c", { eligible: false });
  await confirm("Apply");
  await sees("Nothing was done");
  assert.deepEqual((await api("GET", "migrations")).migrations, []);
  assert.equal(await button("Apply").count(), 0);
});

test("a plan for the policy shows the points that it gains", async (t) => {
  const fleet = {
    ...SMALL.fleet,
    workloads: [{ name: "w" }],
    allocations: [{ workload: "w", node: "cold" }],
  };
  const { page, open, sees, button } = await start(t, { ...SMALL, fleet });
  await open("/advice");
  await page.getByLabel("For", { exact: true }).selectOption("policy");
  await button("Make a plan").click();
  await sees("cold → idle");
  await sees("Points of the moved replicas0.020.0");
});

test("refused advice is an error, and a plan whose answer is lost is not offered again", async (t) => {
  const { page, api, open, sees, button, confirm } = await start(t, { fleet: LOPSIDED });
  const mend = await refuse(page, /^GET \/v1\/advice/, 429, "too many queries are waiting");
  await open("/advice");
  await sees("There is no advice to show. Too many queries are waiting.");
  await mend();
  await sees("What else was checked");

  await button("Make a plan").click();
  await button("Apply").waitFor();
  await loseReplies(page, /^POST \/v1\/rebalance/);
  await confirm("Apply");
  await sees("may or may not have been made");
  assert.equal(await button("Apply").count(), 0);
  assert.notDeepEqual((await api("GET", "migrations")).migrations, []);
});

test("automatic moves are paused and resumed", async (t) => {
  const { api, open, sees, confirm } = await start(t, { fleet: THIN });
  await open("/advice");
  await confirm("Pause moves");
  await sees("Automatic moves and evictions are paused.");
  await confirm("Resume moves");
  await sees("Resumed.");
  assert.equal((await api("GET", "pause")).paused, false);
});
