// Past decisions, and why each replica is where it is.

import assert from "node:assert/strict";
import { test } from "node:test";
import { LOPSIDED, node, SMALL } from "./fleets.js";
import { column, expectTexts, start } from "./harness.js";

test("a replica links to its decision, with its points and refusals", async (t) => {
  const { page, api, open, sees, follow } = await start(t, SMALL);
  await api("PUT", "workloads/shop%2Fweb", {});
  await open("/nodes/idle");
  await follow("Why shop/web/0 is on idle");
  await sees("idle is the best of 2 feasible nodes, 20.0 points ahead of cold, mostly on load.");
  await sees("10% busy");
  await sees("not eligible");
  await expectTexts(page.locator(".candidate summary"), ["idle20.0", "cold0.0"]);
  const widths = await page.locator(".bar i").evaluateAll((segments) => {
    return segments.map((segment) => segment.getBoundingClientRect().width);
  });
  assert.deepEqual(
    widths.map((width) => Math.round((90 * width) / widths[0])),
    [90, 70, 40, 40],
  );
});

test('"Why not this node?" answers from the record, and today is asked apart', async (t) => {
  const { page, api, open, card, sees, button, askWhyNot } = await start(t, SMALL);
  const { placements } = await api("PUT", "workloads/job", { kind: "batch" });
  // Today cold would win, and off is open.
  await api("POST", "metrics", { samples: [{ node: "cold", metrics: { cpu_load: 0, temp: 10 } }] });
  await api("PATCH", "nodes/off", { eligible: true });
  await open(`/decisions/${placements[0].id}`);
  const record = card("Why not this node?");

  await askWhyNot("off");
  await sees("off was refused", record);
  await askWhyNot("newer");
  await sees("newer was not in the fleet then", record);
  await askWhyNot("cold");
  await sees("cold lost to idle by 20.0 points, mostly on load.", record);
  await button("Weigh cold now").click();
  await sees("cold wins by 10.0 points", card("If it were placed today"));

  await api("DELETE", "workloads/job");
  await page.reload();
  await sees("cold lost to idle by 20.0 points", record);
});

test("a tie is explained, and so is a node that the record does not name", async (t) => {
  const nodes = Array.from({ length: 30 }, (_, index) => node(`n${10 + index}`, "a", 10, 40));
  const { api, open, sees, askWhyNot } = await start(t, { ...SMALL, fleet: { nodes } });
  const { placements } = await api("PUT", "workloads/w", {});
  await open(`/decisions/${placements[0].id}`);
  await sees(/n10 ties with n11, .*A tie goes to the name that sorts first/);
  await askWhyNot("n11");
  await sees("n11 tied with n10.");
  await askWhyNot("n39");
  await sees("The record does not name n39.");
  await sees(/\d+ other feasible nodes, with 50.0 points or fewer/);
});

test("a replica that a file placed, a plan moved or a failover moved says why it is there", async (t) => {
  const { page, api, open, card, sees, follow } = await start(t, { fleet: LOPSIDED });
  const story = card("Why it is there");
  await open("/workloads/vm");
  await follow("Why vm/0 is on a");
  await sees("No decision is on record.", story);

  const { moves } = await api("POST", "rebalance", { max_moves: 1, apply: true });
  const [{ replica, to }] = moves;
  await page.goBack();
  await follow(`Why vm/${replica} is on ${to}`);
  await sees(/It was moved from a: .*balance/, story);

  await api("POST", "migrations", { workload: "vm", replica, success: true });
  await api("DELETE", "nodes/a?force=true");
  await page.goBack();
  await follow(`Why vm/${(replica + 1) % 3} is on b`);
  await sees(/No ranking of nodes was kept/, story);
  await sees(/standby|fail/, story.locator("p").first());
});

test("decisions are found by part of a name, and by the workload's or the node's labels", async (t) => {
  const { page, api, open, sees } = await start(t, SMALL);
  await api("PUT", "workloads/web", { labels: { team: "shop" } });
  await api("PUT", "workloads/db", { constraints: [{ attribute: "zone", value: "a" }] });
  await open("/decisions");
  await expectTexts(column(page, 3), ["db/0", "web/0"]);
  await page.getByLabel("Search by name").fill("COL");
  await expectTexts(column(page, 3), ["db/0"]);
  await page.getByLabel("Workload's labels").fill("team=shop");
  await sees("No decision matches.");
  await page.getByLabel("Search by name").fill("");
  await expectTexts(column(page, 3), ["web/0"]);
  await page.getByLabel("Workload's labels").fill("");
  await page.getByLabel("Node's labels").fill("zone!=b");
  await expectTexts(column(page, 3), ["db/0"]);
});
