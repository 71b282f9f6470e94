// A node's page: its readings, cordons and drains.

import assert from "node:assert/strict";
import { test } from "node:test";
import { node, SMALL } from "./fleets.js";
import { column, expectTexts, start } from "./harness.js";
import { delayReplies, loseReplies, refuse } from "./network.js";

test("a three-hour-old reading is marked as stale", async (t) => {
  const metrics_at = {
    cpu_load: new Date().toISOString(),
    temp: new Date(Date.now() - 3 * 3600_000).toISOString(),
  };
  const { open, card, sees } = await start(t, {
    fleet: { nodes: [node("old", "a", 5, 44, { metrics_at })] },
  });
  await open("/nodes/old");
  await expectTexts(column(card("Metrics"), 2), ["5.0", "stale 44.0"]);
  await sees("3 hours ago", card("Metrics"));
});

test("a node is cordoned and drained from its page, which says what stops the drain", async (t) => {
  const { page, api, open, card, sees, confirm } = await start(t, SMALL);
  await api("PUT", "workloads/db", { constraints: [{ attribute: "zone", value: "b" }] });
  await open("/nodes/idle");
  await confirm("Cordon", "Cancel");
  assert.equal((await api("GET", "nodes/idle")).eligible, true);
  await confirm("Cordon");
  await sees("idle is cordoned.");
  assert.equal((await api("GET", "nodes/idle")).eligible, false);
  await confirm("Uncordon");

  await confirm("Drain");
  await sees("1 replica left, 0 migrating.");
  await card("Drain").getByRole("link", { name: "db" }).waitFor();
  await sees(/zone/, card("Drain"));

  await api("PATCH", "nodes/off", { eligible: true });
  await sees("1 migrating");
  await api("POST", "migrations", { workload: "db", replica: 0, success: true });
  await sees("The drain is complete");
  await confirm("End the drain");
  await expectTexts(page.locator("h1 ~ .tag"), ["ready"]);
});

test("a change that is refused, slow or unanswered says so", async (t) => {
  const { page, api, open, sees, button, confirm } = await start(t, SMALL);
  await open("/nodes/cold");
  let mend = await refuse(page, /^PATCH/, 429, "too many writes are waiting");
  await confirm("Cordon");
  await sees("Nothing was done. Too many writes are waiting.");
  assert.equal((await api("GET", "nodes/cold")).eligible, true);
  await mend();

  mend = await loseReplies(page, /^PATCH/);
  await confirm("Cordon");
  await sees("may or may not have been made");
  await button("Uncordon").waitFor();
  await mend();

  const slow = await delayReplies(page, /^PATCH/);
  await confirm("Uncordon");
  await sees("Uncordon: waiting for the server…");
  assert.equal(await button("Drain").isDisabled(), true);
  slow.release();
  await sees("cold is uncordoned.");
});
