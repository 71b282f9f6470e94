// Starts the real binary and a real browser for a test.
//
// BILLET names the binary, and CHROMIUM the browser. With CONSOLE_DIR=host/server/console the
// console's files come from that folder, so that an edit can be tested without a new build.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, before } from "node:test";
import { chromium } from "playwright-core";

export const PHONE = { viewport: { width: 390, height: 800 } };

let browser;

before(async () => {
  // It finds no name but the server's, so it can call nobody else.
  const args = [
    "--disable-gpu",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  ];
  const executablePath = process.env.CHROMIUM ?? "/usr/bin/chromium";
  browser = await chromium.launch({ executablePath, args });
});

after(() => browser.close());

async function startServer(folder, flags) {
  assert.ok(process.env.BILLET, "set BILLET to the absolute path of the billet binary");
  const args = ["serve", "--listen", "127.0.0.1:0", "--log", "error", ...flags];
  const server = spawn(process.env.BILLET, args, {
    cwd: folder,
    stdio: ["ignore", "pipe", "inherit"],
  });
  const ended = once(server, "exit");
  const [line] = await Promise.race([once(createInterface(server.stdout), "line"), ended]);
  assert.equal(typeof line, "string", "the server did not start");
  async function stop() {
    server.kill();
    await ended;
  }
  return { url: line.replace("Billet is listening on ", ""), stop };
}

/** Serves the console's files from a folder, under the server's own security policy. */
async function serveFrom(folder, page, url) {
  const policy = (await fetch(url)).headers.get("content-security-policy");
  const headers = { "content-security-policy": policy };
  await page.route(`${url}/`, (route) =>
    route.fulfill({ path: join(folder, "index.html"), headers }),
  );
  await page.route(`${url}/console/*`, (route) => {
    const name = route.request().url().split("/").pop();
    return route.fulfill({ path: join(folder, name), headers });
  });
}

/** Collects what a page throws, breaches of its security policy, and calls to other origins. */
function watchForFaults(page, url) {
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => {
    const isFailedRequest = message.text().startsWith("Failed to load resource");
    if (message.type() === "error" && !isFailedRequest) faults.push(message.text());
  });
  page.on("request", (request) => {
    if (!request.url().startsWith(url)) faults.push(request.url());
  });
  return faults;
}

/**
 * Starts a server and opens a blank page. The test fails if the page faults.
 *
 * `fleet`, `policy` and `tokens` are the server's files of those kinds, and `browser` has
 * Playwright's options for the page.
 */
export async function start(t, { fleet, policy, tokens, flags = [], browser: options } = {}) {
  const folder = mkdtempSync(join(tmpdir(), "billet-"));
  function write(name, content) {
    writeFileSync(join(folder, name), JSON.stringify(content));
    return name;
  }
  const allFlags = [...flags];
  if (fleet) allFlags.push(write("fleet.json", fleet));
  if (policy) allFlags.push("--policy", write("policy.json", policy));
  if (tokens) allFlags.push("--tokens", write("tokens.json", { tokens }));
  const { url, stop } = await startServer(folder, allFlags);

  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, ...options });
  page.setDefaultTimeout(30_000);
  const faults = watchForFaults(page, url);
  t.after(async () => {
    await page.unrouteAll({ behavior: "ignoreErrors" });
    await page.close();
    await stop();
    rmSync(folder, { recursive: true });
    assert.deepEqual(faults, []);
  });
  if (process.env.CONSOLE_DIR) await serveFrom(process.env.CONSOLE_DIR, page, url);

  /** Calls the API beside the page, with the first token. A string is sent as it is. */
  async function api(method, path, body) {
    const reply = await fetch(`${url}/v1/${path}`, {
      method,
      body: typeof body === "string" ? body : JSON.stringify(body),
      headers: tokens ? { authorization: `Bearer ${tokens[0].token}` } : {},
    });
    assert.ok(reply.ok, await reply.clone().text());
    return reply.json();
  }

  return { page, api, write, stop, ...userOf(page, url) };
}

/** What a user does and sees. */
function userOf(page, url) {
  const button = (name) => page.getByRole("button", { name, exact: true });
  return {
    button,
    open: (address) => page.goto(`${url}/#${address}`),
    card: (title) => page.getByRole("region", { name: title, exact: true }),
    follow: (name) => page.getByRole("link", { name, exact: true }).first().click(),

    /** Waits until a text is in sight. */
    sees: (text, within = page) =>
      within.getByText(text).filter({ visible: true }).first().waitFor(),

    /** Presses a button, and then the one of the same name, or `answer`, in its dialog. */
    async confirm(name, answer = name) {
      await button(name).click();
      await page.getByRole("dialog").getByRole("button", { name: answer, exact: true }).click();
    },

    async askWhyNot(node) {
      await page.getByRole("textbox", { name: "Node", exact: true }).fill(node);
      await page.keyboard.press("Enter");
    },

    async signIn({ token }) {
      await page.getByLabel("Token", { exact: true }).fill(token);
      await page.keyboard.press("Enter");
    },
  };
}

/** Waits until the elements of a locator have exactly these texts. */
export async function expectTexts(locator, expected) {
  const deadline = Date.now() + 30_000;
  for (;;) {
    const texts = await locator.allTextContents();
    if (JSON.stringify(texts) === JSON.stringify(expected)) return;
    if (Date.now() > deadline) assert.deepEqual(texts, expected);
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
}

/** The cells of one column of the tables within an element, counted from 1. */
export function column(within, number) {
  return within.locator(`tbody td:nth-child(${number})`);
}

/** Fails if the page, its tabs or any of its tables is wider than the room that it has. */
export async function expectNoSidewaysScroll(page) {
  const overflowing = await page.locator("html, nav, .table").evaluateAll((boxes) => {
    const wide = boxes.filter((box) => box.scrollWidth > box.clientWidth);
    return wide.map((box) => box.textContent.slice(0, 60));
  });
  assert.deepEqual(overflowing, [], page.url());
}
