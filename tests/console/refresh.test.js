// Refreshing leaves the user alone, and the page says when it is not up to date.

import assert from "node:assert/strict";
import { test } from "node:test";
import { node, SMALL } from "./fleets.js";
import { column, expectTexts, start } from "./harness.js";
import { cutOff, delayReplies } from "./network.js";

function heat(name, temp) {
  return { samples: [{ node: name, metrics: { temp } }] };
}

test("rows do not move under the pointer, and their readings still change", async (t) => {
  const { page, api, open, sees } = await start(t, SMALL);
  await open("/nodes");
  const row = page.getByRole("link", { name: "cold" });
  await row.hover();
  const { y } = await row.boundingBox();
  await api("PUT", "nodes/new", node("new", "a", 0, 80));
  await api("DELETE", "nodes/idle");
  await api("POST", "metrics", heat("off", 95));
  await sees("95.0 °C");
  await sees("Changes wait while you point");
  await expectTexts(column(page, 1), ["idle", "cold", "off"]);
  await expectTexts(page.locator("[data-gone] a"), ["idle"]);
  assert.equal((await row.boundingBox()).y, y);

  await page.mouse.move(0, 0);
  await expectTexts(column(page, 1), ["off", "new", "cold"]);
});

test("a refresh keeps the scroll, the selection and the focus, and Back the scroll", async (t) => {
  const nodes = Array.from({ length: 90 }, (_, index) => node(`n${index}`, "a", 0, 100 - index));
  const { page, api, open, sees } = await start(t, { fleet: { nodes } });
  await open("/nodes");
  const row = page.getByRole("row").filter({ hasText: "n50" });
  await row.getByRole("link").focus();
  await row.getByText("50.0 °C").evaluate((reading) => getSelection().selectAllChildren(reading));
  const state = () =>
    page.evaluate(() => {
      return {
        scrollY,
        selected: String(getSelection()).trim(),
        focused: document.activeElement.textContent,
      };
    });
  const before = await state();
  assert.ok(before.scrollY > 0);
  assert.equal(before.selected, "50.0 °C");
  assert.equal(before.focused, "n50");

  await api("POST", "metrics", heat("n50", 120));
  await api("POST", "metrics", heat("n51", 11.5));
  await sees("11.5 °C");
  assert.deepEqual(await state(), before);

  await page.keyboard.press("Enter");
  await sees("What Billet has learned");
  await page.goBack();
  await sees("90 nodes");
  assert.equal((await state()).scrollY, before.scrollY);
});

test("a refresh keeps half-typed text, and the rows that were opened", async (t) => {
  const { page, api, open, sees } = await start(t, SMALL);
  await open(`/try?${new URLSearchParams({ workloads: "{workloads: [{name: x}]}" })}`);
  await page.locator("summary", { hasText: "cold" }).click();
  const question = page.getByRole("textbox", { name: "Node", exact: true });
  await question.pressSequentially("cld");
  await page.keyboard.press("ArrowLeft");
  await page.keyboard.press("ArrowLeft");
  await api("POST", "metrics", heat("cold", 41));
  await sees("41 °C");
  await page.keyboard.type("o");
  assert.equal(await question.inputValue(), "cold");
});

test("a decision's page is not called live when the server hangs or stops", async (t) => {
  const short = { viewport: { width: 1280, height: 300 } };
  const { page, api, open, sees, stop } = await start(t, { ...SMALL, browser: short });
  const { placements } = await api("PUT", "workloads/w", {});
  await open(`/decisions/${placements[0].id}`);
  await sees(/^Live · revision/);
  await page.getByText("Why not this node?").scrollIntoViewIfNeeded();

  const hang = await delayReplies(page, /./);
  const alert = page.getByRole("alert");
  await sees("The server is slow to answer. This page is as it was at", alert);
  await expectTexts(page.locator("#pulse"), ["Not live"]);
  const { y, height } = await alert.boundingBox();
  assert.ok(y >= 0 && y + height <= short.viewport.height, "the alert is in sight");
  hang.release();
  await sees(/^Live · revision/);

  await stop();
  await sees("The server does not answer.", alert);
  await expectTexts(page.locator("#pulse"), ["Not live"]);
  await sees("Candidates");
});

test("Not found says when the server goes and returns, and gives way to what is added", async (t) => {
  const { page, api, open, sees } = await start(t, SMALL);
  await open("/nodes/later");
  await sees('no node named "later"');
  const mend = await cutOff(page, /./);
  await sees("The server does not answer.");
  await mend();
  await sees('no node named "later"');
  await expectTexts(page.getByRole("alert"), [""]);
  await api("PUT", "nodes/later", {});
  await sees("What Billet has learned");
});
