import assert from "node:assert/strict";
import { test } from "node:test";
import { start } from "./harness.js";

const node = (name, zone, cpu_load, temp) => ({ name, capacity: { cpu: 4 }, labels: { zone }, metrics: { cpu_load, temp } });
// `load` prefers idle, and `thermal` prefers cold.
const fleet = { nodes: [node("cold", "a", 60, 40), node("idle", "b", 10, 70), { ...node("off", "b", 0, 20), eligible: false }] };
const both = { scorers: [{ plugin: "load" }, { plugin: "thermal" }] };
const small = (t, flags = [], files = {}) => start(t, ["f.json", "--policy", "p.json", ...flags], { "f.json": fleet, "p.json": both, ...files });

test("the heat map follows telemetry, regroups, and is driven by the keyboard", async (t) => {
  const { page, api, open, sees } = await small(t);
  await open("/");
  await page.getByRole("application").focus();
  await sees("cold · 40.0 °C · 0 replicas · ready");
  assert.deepEqual(await page.locator(".group > span").allTextContents(), ["a", "b"]);
  await api("POST", "metrics", { samples: [{ node: "cold", metrics: { temp: 88 } }] });
  await sees("cold · 88.0 °C");
  assert.equal(await page.locator(".groups .cell").first().getAttribute("class"), "cell high current");

  await page.getByLabel("Colour by").selectOption("Load");
  await page.getByLabel("Group by").selectOption("Nothing");
  await page.locator(".group > span").first().waitFor({ state: "detached" });
  await page.getByRole("application").press("ArrowRight");
  await sees("idle · 10.0%");
  await page.keyboard.press("Enter");
  await page.getByRole("heading", { name: "idle" }).waitFor();
  await sees("None is placed.");
});

test("a pending workload says why, and a decision shows its points, its refusals and why another node lost", async (t) => {
  const { page, api, open, sees } = await small(t);
  await api("PUT", "workloads/huge", { requests: { cpu: 9 } });
  await api("PUT", "workloads/shop%2Fweb", {});
  await open("/");
  await sees(/not enough cpu/);
  await page.getByRole("link", { name: "Decisions" }).click();
  await page.getByRole("link", { name: /^\d+-0$/ }).click();
  await sees("10% busy");
  assert.deepEqual(await page.locator(".candidate summary").allTextContents(), ["idle20.0", "cold0.0"]);
  const widths = await page.locator(".bar i").evaluateAll((all) => all.map((it) => it.getBoundingClientRect().width));
  assert.deepEqual(widths.map((it) => Math.round((90 * it) / widths[0])), [90, 70, 40, 40]);
  await sees("2 feasible nodes");

  for (const [name, answer] of [["cold", "cold loses to idle by 20.0 points"], ["off", "off is refused"], ["colt", /did you mean "cold"/]]) {
    await page.getByRole("textbox", { name: "Node" }).fill(name);
    await page.keyboard.press("Enter");
    await sees(answer);
  }
  await page.getByRole("link", { name: "shop/web/0" }).click();
  await sees("1 of 1 placed");
  await page.getByRole("link", { name: "Try a copy" }).click();
  await sees("shop/web-copy/0 would go to idle");
});

test("dragging a weight or editing the workload changes the ranking, and commits nothing", async (t) => {
  const { page, api, open, sees } = await small(t);
  const { revision } = await api("GET", "status");
  await open("/try");
  await sees("try-it/0 fits nowhere");
  const editor = page.getByRole("textbox", { name: /Workloads/ });
  await editor.fill("workloads:\n  - name: w\n    requests: {cpu: 1}");
  await sees("w/0 would go to idle");
  await page.getByRole("slider", { name: "thermal" }).fill("3");
  await sees("w/0 would go to cold");
  await editor.fill("workloads:\n  - name: w\n    reqests: {}");
  await sees(/Line 3: .*did you mean "requests"/);
  await editor.fill('{"workloads": [{"name": "j"}]}');
  await page.getByRole("button", { name: "Reset" }).click();
  await sees("j/0 would go to idle");
  assert.equal((await api("GET", "status")).revision, revision);
});

test("a token is asked for, and only an admin's promotes and rolls back", async (t) => {
  const [admin, read] = ["admin", "read"].map((role) => ({ name: role, roles: [role], token: `secret-for-${role}-0` }));
  const { page, api, open, sees } = await small(t, ["--tokens", "t.json"], { "t.json": { tokens: [admin, read] } });
  await api("PUT", "policies/default/shadow", { scorers: [{ plugin: "thermal", weight: 2 }] }, admin.token);
  await api("PUT", "workloads/w", {}, admin.token);
  const signIn = async (token) => {
    await page.getByLabel("Token").fill(token);
    await page.keyboard.press("Enter");
  };
  const act = async (button, answer) => {
    await page.getByRole("button", { name: button }).click();
    await page.getByRole("dialog").getByRole("button", { name: answer }).click();
  };
  await open("/policies");
  await signIn("wrong");
  await sees("does not know that token");
  await signIn(read.token);
  await sees("Disagrees on100%");
  await sees("thermal weight: 1 → 2");
  await sees("− load");
  await act("Promote", "Promote");
  await sees("lacks the role admin");

  await page.getByRole("button", { name: "Sign out" }).click();
  await signIn(admin.token);
  await act("Promote", "Cancel");
  await act("Promote", "Promote");
  await sees("Version 2 is live.");
  await act("Roll back to version 1", "Roll back");
  await sees("Version 3 is live.");
  const { how, policy } = await api("GET", "policies/default", undefined, read.token);
  assert.deepEqual([how, policy.scorers.length], ["rolled_back", 2]);
});

test("names, labels and reasons stay text", async (t) => {
  const markup = `<img src=x onerror=alert(1)>"'#?%/`;
  const { page, api, open, sees } = await start(t, ["f.json"], { "f.json": { nodes: [{ ...node(markup, markup, 1, 2), labels: { zone: markup, [markup]: markup } }] } });
  await api("POST", "workloads", { workloads: [{ name: markup, labels: { markup }, affinities: [{ attribute: "zone", value: markup, weight: 5 }] }] });
  await open("/");
  await page.locator(".groups .cell").click();
  await page.getByRole("heading", { name: markup }).waitFor();
  await page.getByRole("link", { name: `${markup}/0` }).first().click();
  await sees("As declared");
  await page.getByRole("link", { name: /^\d+-0$/ }).click();
  await page.getByRole("cell", { name: /zone = .*<img src=x/ }).waitFor();
  assert.equal(await page.locator("main img").count(), 0);
});

test("an empty server, a missing page and a server that has gone each say so", async (t) => {
  const { page, open, sees, stop } = await start(t, [], {}, { colorScheme: "dark" });
  const pages = { "/": "no nodes yet", "/workloads": "no workloads yet", "/decisions": "No decision is on record", "/policies": "There is none", "/nodes/x": 'no node named "x"', "/nodes/%": "no such page" };
  for (const [hash, text] of Object.entries(pages)) {
    await open(hash);
    await sees(text);
  }
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  assert.equal(await background(), "rgb(19, 21, 24)");
  await page.getByRole("button", { name: "Light" }).click();
  assert.equal(await background(), "rgb(246, 245, 242)");

  await open("/");
  await sees("no nodes yet");
  await stop();
  await page.getByRole("alert").getByText("does not answer. This page may be out of date").waitFor();
});

test("5,000 nodes each get a square, and the page does not scroll sideways on a phone", async (t) => {
  const nodes = Array.from({ length: 5000 }, (_, at) => node(`n${at}`, `z${at % 40}`, at % 100, 30 + (at % 60)));
  const { page, open, sees } = await start(t, ["f.json"], { "f.json": { nodes } }, { viewport: { width: 390, height: 800 } });
  await open("/");
  await page.getByRole("application").press("End");
  await sees("n999 · 69.0 °C");
  assert.equal(await page.locator(".groups .cell").count(), 5000);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);
});

test("the demo has moving telemetry, something pending and a shadow", async (t) => {
  const { page, open, sees } = await start(t, ["--demo"]);
  await open("/");
  await page.getByRole("link", { name: "training" }).waitFor();
  const colours = () => [...document.querySelectorAll(".groups .cell")].map((it) => it.style.cssText).join();
  const first = await page.evaluate(colours);
  while ((await page.evaluate(colours)) === first) await page.waitForTimeout(200);
  await open("/policies");
  await sees("thermal weight: 1 → 4");
});
