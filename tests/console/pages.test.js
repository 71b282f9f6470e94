// What holds for every page: empty states, hostile text, themes and small screens.

import assert from "node:assert/strict";
import { test } from "node:test";
import { node } from "./fleets.js";
import { expectNoSidewaysScroll, PHONE, start } from "./harness.js";

test("on an empty server each page says what is missing", async (t) => {
  const { page, open, sees, button } = await start(t);
  const pages = {
    "/": "There are no nodes yet",
    "/workloads": "There are no workloads yet",
    "/nodes": "There are no nodes yet",
    "/queues/default": "Nothing waits.",
    "/decisions": "No decision is on record",
    "/advice": "Nothing was found to mend.",
    "/policies": "There is none",
    "/try?policy=gone": 'no policy named "gone"',
    "/nodes/%": "no such page",
  };
  for (const [address, text] of Object.entries(pages)) {
    await open(address);
    await sees(text);
  }
  await sees("local · admin", page.getByRole("banner"));
  assert.equal(await button("Sign out").count(), 0);
});

test("the theme follows the system until the user picks one", async (t) => {
  const { page, open, button } = await start(t, { browser: { colorScheme: "dark" } });
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  await open("/");
  assert.equal(await background(), "rgb(19, 21, 24)");
  await button("Light").click();
  await page.reload();
  await button("Dark").waitFor();
  assert.equal(await background(), "rgb(246, 245, 242)");
});

test("names, labels and reasons stay text", async (t) => {
  const markup = `<img src=x onerror=alert(1)>"'#?%/`;
  const nodes = [node(markup, markup, 1, 2, { labels: { zone: markup, [markup]: markup } })];
  const { page, api, open, sees, follow } = await start(t, { fleet: { nodes } });
  const affinities = [{ attribute: "zone", value: markup, weight: 5 }];
  await api("POST", "workloads", { workloads: [{ name: markup, labels: { markup }, affinities }] });
  await open("/");
  await page.locator(".groups .cell").click();
  await page.getByRole("heading", { name: markup }).waitFor();
  await follow(`Why ${markup}/0 is on ${markup}`);
  await page.getByRole("cell", { name: /zone = .*<img src=x/ }).waitFor();
  await follow(`${markup}/0`);
  await follow("Try a copy of it");
  await sees(`${markup}-copy/0 would go to ${markup}`);
  assert.equal(await page.locator("main img").count(), 0);
});

test("the demo's pages are filled, and on a phone none needs scrolling sideways", async (t) => {
  const { page, api, open, sees } = await start(t, { flags: ["--demo"], browser: PHONE });
  const { nodes } = await api("GET", "nodes?limit=1000");
  const draining = nodes.find(({ status }) => status === "draining");
  const { workloads } = await api("GET", "workloads?pending");
  const tooLarge = workloads.find(({ nearest }) => nearest);
  const { decisions } = await api("GET", "decisions?limit=1");
  const pages = {
    "/": "cordoned or draining",
    "/nodes": "°C",
    [`/nodes/${draining.name}`]: "What stops it",
    "/workloads": "placed",
    [`/workloads/${tooLarge.name}`]: "Place in line",
    "/queues": "Expected start",
    "/decisions": "Older decisions",
    [`/decisions/${decisions[0].id}`]: "Why it is there",
    "/try": "would go to",
    "/policies": "Against the live version",
  };
  for (const [address, text] of Object.entries(pages)) {
    await open(address);
    await sees(text, page.locator("main"));
    await expectNoSidewaysScroll(page);
  }
});
