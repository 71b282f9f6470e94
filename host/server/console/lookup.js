// An answer that is too costly to ask for at every refresh, and that the page does not wait for.

import { Problem, orProblem } from "./api.js";
import { redraw } from "./live.js";

/** @template T */
export class Lookup {
  /**
   * The last answer to the present question, or null while there is none yet.
   * @type {T | Problem | null}
   */
  result = null;
  /** When that answer came. */
  answeredAt = new Date(0);

  /** @type {{ key: string, isAnswered: boolean } | null} */
  #question = null;
  #keepMs;

  /** @param {number} [keepMs] How long an answer is kept; by default until `forget`. */
  constructor(keepMs = Infinity) {
    this.#keepMs = keepMs;
  }

  /**
   * Sends the request, unless the same question is under way or has an answer that is fresh.
   * @param {string} key Identifies the question.
   * @param {() => Promise<T>} request
   */
  async ask(key, request) {
    if (this.#question?.key !== key) {
      this.result = null;
    } else if (!this.#question.isAnswered || !this.#isDue()) {
      return;
    }
    const question = { key, isAnswered: false };
    this.#question = question;
    const result = await orProblem(request());
    if (this.#question !== question) return;
    question.isAnswered = true;
    this.result = result;
    this.answeredAt = new Date();
    redraw({ gentle: true });
  }

  /** Whether the first answer to a question is awaited. */
  get isPending() {
    return this.#question !== null && this.result === null;
  }

  forget() {
    this.#question = null;
    this.result = null;
  }

  /** An answer that is renewed at all is renewed at once after a failure. */
  #isDue() {
    if (this.#keepMs === Infinity) return false;
    return this.result instanceof Problem || Date.now() - this.answeredAt.getTime() > this.#keepMs;
  }
}
