// Who is signed in, and what they may do.

import { get, token } from "./api.js";
import { h } from "./dom.js";
import { textForm } from "./forms.js";
import { sentence } from "./format.js";
import { card, notice } from "./parts.js";

/** @type {Identity | null} */
let identity = null;

/** Asks the server whose token this is. Its roles can change while a page is open. */
export async function loadIdentity() {
  const sent = token.get();
  /** @type {Identity} */
  const reply = await get("whoami");
  if (token.get() === sent) identity = reply;
}

export function signOut() {
  token.forget();
  identity = null;
}

/** Whether the user may change nodes, policies and plans, which belong to the whole fleet. */
export function mayChangeFleet() {
  return identity !== null && identity.roles.includes("admin") && !identity.queues;
}

/**
 * The user's name and roles, for the header.
 * @param {() => void} restart Shows the page afresh.
 */
export function identityBadge(restart) {
  if (!identity) return null;
  const roles = identity.roles.join(", ");
  const scope = identity.queues ? ` in ${identity.queues.join(", ")}` : "";
  const onclick = () => {
    signOut();
    restart();
  };
  return [
    h("span", { class: "identity" }, h("b", {}, identity.name), ` · ${roles}${scope}`),
    identity.tokens ? h("button", { class: "quiet", onclick }, "Sign out") : null,
  ];
}

/**
 * Why a token that was just tried is no good; or null if none was tried.
 * @param {import("./api.js").Problem} problem
 */
export function tokenRefusal(problem) {
  if (!token.get()) return null;
  if (problem.status === 401) return "The server does not know that token.";
  return sentence(problem.message);
}

/**
 * @param {string | null} refusal
 * @param {() => void} restart Shows the page afresh.
 */
export function signInForm(refusal, restart) {
  const form = textForm(
    "Token",
    "Sign in",
    (secret) => {
      token.set(secret);
      restart();
    },
    { type: "password", autocomplete: "off", pattern: "[ -~]+" },
  );
  const about =
    "Use a token from the server's tokens file. The read role can see everything, and admin " +
    "can also change nodes and policies, and apply plans.";
  return h(
    "div",
    { class: "sign-in" },
    card(
      "This server needs a token",
      h("p", { class: "faint" }, about),
      refusal ? notice("bad", refusal) : null,
      form,
    ),
  );
}
