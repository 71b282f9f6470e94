// Workloads, and the queues that they wait in.

import assert from "node:assert/strict";
import { test } from "node:test";
import { SMALL } from "./fleets.js";
import { column, expectTexts, start } from "./harness.js";

test("workloads are found by part of a name, by label, and by whether they wait", async (t) => {
  const { page, api, open, sees, follow } = await start(t, SMALL);
  const workloads = [
    { name: "shop/web", labels: { team: "shop" } },
    { name: "shop/db", labels: { team: "shop" }, requests: { cpu: 9 } },
    { name: "webhook" },
  ];
  await api("POST", "workloads", { workloads });
  await open("/workloads");
  await page.getByLabel("Search by name").fill("web");
  await expectTexts(column(page, 1), ["shop/web", "webhook"]);
  await follow("shop/web");
  await follow("team=shop");
  await expectTexts(column(page, 1), ["shop/db", "shop/web"]);
  await page.getByLabel("Show").selectOption("Only pending");
  await expectTexts(column(page, 1), ["shop/db"]);
  await page.getByLabel("Search by name").fill("nothing");
  await sees("No workload matches.");
});

test("a pending workload's page says what stops it, and why a node refuses it", async (t) => {
  const { api, open, card, sees, follow, askWhyNot } = await start(t, SMALL);
  await api("PUT", "workloads/huge", { requests: { cpu: 9 } });
  await open("/");
  await follow("huge");
  await sees("lacks 5 cpu", card("What stops it"));
  await sees("number 1 in default");
  await askWhyNot("cold");
  await sees("cold is refused");
  await sees("needs 5 more cpu", card("Why not this node?"));
});

test("when the last page of pending workloads empties, the true count stays", async (t) => {
  const { page, api, open, sees, follow } = await start(t, SMALL);
  const workloads = Array.from({ length: 101 }, (_, index) => ({
    name: `w${100 + index}`,
    requests: { cpu: 9 },
  }));
  await api("POST", "workloads", { workloads });
  await open("/");
  await follow("All 101 pending workloads");
  await follow("Next page");
  await expectTexts(column(page, 1), ["w200"]);
  await page.mouse.move(0, 0);
  await api("DELETE", "workloads/w200");
  await sees("100 pending workloads");
  await sees("None is left on this page");
  assert.equal(await page.getByText("Every replica has a node").count(), 0);
  await follow("First page");
  await sees("w100");
});

test("queues show their shares, their lines in order, and expected starts", async (t) => {
  const { api, open, card, sees, follow } = await start(t, SMALL);
  const queues = [
    { name: "research", weight: 3, limit: { cpu: 4 } },
    { name: "vision", parent: "research" },
  ];
  await api("POST", "queues", { queues });
  const job = { queue: "research", kind: "batch", requests: { cpu: 4 }, duration: "3h" };
  await api("PUT", "workloads/running", job);
  await api("PUT", "workloads/after", job);
  await api("PUT", "workloads/urgent", { ...job, priority: 100, preempts: false });

  await api("PUT", "workloads/vast", { queue: "vision", requests: { cpu: 9 } });

  await open("/queues");
  const line = card("Next in research");
  await expectTexts(column(line, 2), ["urgent", "after"]);
  await expectTexts(column(line, 4), ["quota", "quota"]);
  await expectTexts(column(line, 5), ["in 3 hours", "in 6 hours"]);
  const { share } = await api("GET", "queues/research");
  await expectTexts(column(card("Shares"), 2), ["0%", `${Math.round(100 * share)}%`, "0%"]);
  await expectTexts(column(card("Next in vision"), 2), ["vast"]);

  await follow("research");
  await expectTexts(column(card("The line"), 1), ["1", "1", "2"]);
  await sees("Limit4 cpu");
  await follow("Its workloads");
  await sees("4 workloads");
});
