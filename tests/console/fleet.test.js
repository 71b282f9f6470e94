// The fleet's page and the list of nodes.

import assert from "node:assert/strict";
import { test } from "node:test";
import { node, SMALL } from "./fleets.js";
import { column, expectNoSidewaysScroll, expectTexts, PHONE, start } from "./harness.js";
import { delayReplies } from "./network.js";

test("the heat map follows telemetry, regroups, and is driven by the keyboard", async (t) => {
  const { page, api, open, sees } = await start(t, SMALL);
  await open("/");
  await page.getByRole("application").focus();
  await sees("cold · 40.0 °C · 0 replicas · ready");
  await expectTexts(page.locator(".group > span"), ["a", "b"]);
  await api("POST", "metrics", { samples: [{ node: "cold", metrics: { temp: 88 } }] });
  await sees("cold · 88.0 °C");
  assert.equal(await page.locator("[data-current]").getAttribute("class"), "cell high");

  await page.getByLabel("Colour by").selectOption("Load");
  await page.getByLabel("Group by").selectOption("Nothing");
  await expectTexts(page.locator(".group > span"), []);
  await page.getByRole("application").press("ArrowRight");
  await sees("idle · 10.0%");
  await page.keyboard.press("Enter");
  await sees("None is placed.");
  await expectTexts(page.locator("h1"), ["idle"]);
});

test("cordoned nodes are not counted as ready, and keep their colour", async (t) => {
  const cordoned = Array.from({ length: 40 }, (_, index) =>
    node(`c${index}`, "a", 0, 85, { eligible: false }),
  );
  const both = node("both", "a", 0, 50, { eligible: false, status: "draining" });
  const { page, open } = await start(t, {
    fleet: { nodes: [...cordoned, both, node("open", "a", 0, 85)] },
  });
  await open("/");
  const tile = page.getByRole("group", { name: "Nodes ready" });
  await expectTexts(tile.locator("b, small"), ["1", "40 cordoned, 1 draining"]);

  const paint = (name) =>
    page.locator(`[data-node="${name}"]`).evaluate((square) => {
      const style = getComputedStyle(square);
      return { colour: style.backgroundColor, isStriped: style.backgroundImage !== "none" };
    });
  const { colour, isStriped } = await paint("open");
  assert.equal(isStriped, false);
  assert.deepEqual(await paint("c0"), { colour, isStriped: true });

  await page.getByLabel("Search by name").fill("open");
  await expectTexts(page.locator(".groups .cell"), [""]);
  await expectTexts(tile.locator("b, small"), ["1", "40 cordoned, 1 draining"]);
});

test("nodes are listed hottest first, and searches survive Back and a reload", async (t) => {
  const { page, open, sees, follow } = await start(t, SMALL);
  await open("/nodes");
  await expectTexts(column(page, 1), ["idle", "cold", "off"]);
  await page.getByLabel("Labels").fill("zone in (b");
  await page.locator(".notice.bad").waitFor();
  await page.getByLabel("Labels").fill("zone=b");
  await expectTexts(column(page, 1), ["idle", "off"]);
  await page.getByLabel("Search by name").pressSequentially("OF");
  await expectTexts(column(page, 1), ["off"]);
  await sees("cordoned");

  await follow("off");
  await sees("What Billet has learned");
  await page.goBack();
  await expectTexts(column(page, 1), ["off"]);
  await page.reload();
  await expectTexts(column(page, 1), ["off"]);
  assert.equal(await page.getByLabel("Search by name").inputValue(), "OF");
  assert.equal(await page.getByLabel("Labels").inputValue(), "zone=b");
});

test("a slow answer to an earlier search does not replace a later one", async (t) => {
  const { page, open } = await start(t, SMALL);
  await open("/nodes");
  const slow = await delayReplies(page, /search=cold/);
  await page.getByLabel("Search by name").fill("cold");
  await slow.reached;
  await page.getByLabel("Search by name").fill("idle");
  await expectTexts(column(page, 1), ["idle"]);

  await page.evaluate(() => {
    window.shown = [];
    const list = document.querySelector("tbody");
    new MutationObserver(() => window.shown.push(list.textContent)).observe(list, {
      childList: true,
    });
  });
  slow.release();
  await page.waitForRequest(/search=idle/);
  assert.deepEqual(await page.evaluate(() => window.shown), []);
});

test("5,000 nodes each get a square, and the hottest lead the list", async (t) => {
  const nodes = Array.from({ length: 5000 }, (_, index) => {
    return node(
      `n${index}`,
      `z${index % 40}`,
      index % 100,
      index === 4321 ? 99 : 30 + (index % 60),
    );
  });
  const { page, open, sees } = await start(t, { fleet: { nodes }, browser: PHONE });
  await open("/");
  await page.locator(".groups").press("End");
  await sees("n999 · 69.0 °C", page.locator(".readout"));
  assert.equal(await page.locator(".groups .cell").count(), 5000);
  await expectNoSidewaysScroll(page);

  await open("/nodes");
  await sees("100 of 5,000 nodes");
  assert.equal(await column(page, 1).first().textContent(), "n4321");
});
