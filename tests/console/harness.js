// Starts the real binary and a real browser. BILLET names the first, and CHROMIUM the second.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, before } from "node:test";
import { chromium } from "playwright-core";

let browser;
before(async () => {
  // It finds no name but the server's, so it can call nobody else.
  const args = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium", args });
});
after(() => browser.close());

/** A test fails if its page throws, breaks its security policy, or asks another origin for anything. */
export async function start(t, flags, files = {}, options = {}) {
  const cwd = mkdtempSync(join(tmpdir(), "billet-"));
  Object.entries(files).forEach(([name, it]) => writeFileSync(join(cwd, name), JSON.stringify(it)));
  const server = spawn(process.env.BILLET, ["serve", "--listen", "127.0.0.1:0", "--log", "error", ...flags], { cwd, stdio: ["ignore", "pipe", "inherit"] });
  const ended = once(server, "exit");
  const [line] = await Promise.race([once(createInterface(server.stdout), "line"), ended]);
  const url = line.replace("Billet is listening on ", "");

  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, ...options });
  page.setDefaultTimeout(30_000);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (it) => it.type() === "error" && !it.text().startsWith("Failed to load resource") && faults.push(it.text()));
  page.on("request", (it) => it.url().startsWith(url) || faults.push(it.url()));
  const stop = () => (server.kill(), ended);
  t.after(async () => {
    await page.close();
    await stop();
    rmSync(cwd, { recursive: true });
    assert.deepEqual(faults, []);
  });

  async function api(method, path, body, token = "") {
    const reply = await fetch(`${url}/v1/${path}`, { method, body: JSON.stringify(body), headers: { authorization: `Bearer ${token}` } });
    assert.ok(reply.ok, await reply.clone().text());
    return reply.json();
  }
  return { page, api, stop, open: (hash) => page.goto(`${url}/#${hash}`), sees: (text) => page.getByText(text).first().waitFor() };
}
