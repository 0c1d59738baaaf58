// The line at the foot of the window that says what has just happened.

import { byId } from "./dom.js";

/** @param {string} words */
export function say(words, isProblem = false) {
  const notice = byId("notice");
  notice.textContent = words;
  notice.classList.toggle("problem", isProblem);
}

/** @param {unknown} problem An error, or words. */
export function complain(problem) {
  say(problem instanceof Error ? problem.message : String(problem), true);
}

/** A request that did not reach the app, or whose answer was lost. */
export class Away extends Error {
  constructor() {
    super("The app did not answer, so that may not be saved. Look again when it is back.");
  }
}
