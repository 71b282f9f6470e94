// Signing in, and what each role is offered.

import assert from "node:assert/strict";
import { test } from "node:test";
import { ADMIN, PREFERS_COLD, READER, SMALL, token } from "./fleets.js";
import { start } from "./harness.js";

const COLLECTOR = token("collector", ["report"]);
const CONFINED = token("team", ["admin"], { queues: ["default"] });

/** Each page that can change something, a text that shows it has loaded, and its buttons. */
const PAGES = [
  { address: "/nodes/cold", text: "What Billet has learned", buttons: ["Cordon", "Drain"] },
  { address: "/policies", text: "Latest disagreements", buttons: ["Promote", "Stop the shadow"] },
  { address: "/advice", text: "Findings", buttons: ["Pause moves", "Make a plan"] },
  { address: "/try?weight.load=2", text: "Download", buttons: ["Make it the shadow"] },
];

test("a token is asked for, and one that cannot read is turned away", async (t) => {
  const { open, sees, button, signIn } = await start(t, { ...SMALL, tokens: [ADMIN, COLLECTOR] });
  await open("/nodes/cold");
  await signIn({ token: "wrong" });
  await sees("The server does not know that token.");
  await signIn(COLLECTOR);
  await sees("lacks the role read");
  await signIn(ADMIN);
  await sees("oncall · admin");
  await sees("What Billet has learned");
  await button("Sign out").click();
  await sees("This server needs a token");
});

test("only an admin of the whole fleet is offered changes", async (t) => {
  const tokens = [ADMIN, READER, CONFINED];
  const { api, open, sees, button, signIn } = await start(t, { ...SMALL, tokens });
  await api("PUT", "policies/default/shadow", PREFERS_COLD);
  await open("/");
  for (const user of tokens) {
    await signIn(user);
    await sees(`${user.name} · ${user.roles[0]}`);
    for (const { address, text, buttons } of PAGES) {
      await open(address);
      await sees(text);
      for (const name of buttons) {
        assert.equal(
          await button(name).count(),
          user === ADMIN ? 1 : 0,
          `${name}, as ${user.name}`,
        );
      }
    }
    await button("Sign out").click();
  }
});
