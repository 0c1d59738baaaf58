// What every page has: it keeps in step with the catalogue, sends events, and offers undo and redo.

import { byId } from "./dom.js";
import { newId } from "./edits.js";
import { listenForKeys } from "./keys.js";
import { Away, complain, say } from "./notice.js";
import { capped } from "./words.js";

/** @import { LogEvent, Offer, State, Store } from "./types.js" */

/**
 * Why a page is drawn again: the person asked for another view or did something, or else the
 * catalogue was changed elsewhere.
 * @typedef {"view" | "action" | "elsewhere"} Cause
 */

export class Shell {
  /** @type {State | null} */
  state = null;
  /** @type {(offer: Offer, redo: boolean) => void} Called after an undo or a redo. */
  onTurn = () => {};
  /** Whether the page waits for something that changes no revision, such as the first questions. */
  isExpecting = false;

  /** @type {(cause: Cause) => Promise<void>} */
  #draw = async () => {};
  /** @type {Promise<unknown>} Reads and actions run one at a time, in the order they were asked. */
  #queue = Promise.resolve();
  #pending = 0;
  #isLooking = false;
  #isBehind = true;

  /** @param {Store} store */
  constructor(store) {
    this.store = store;
  }

  /** Whether the page is about to change. A queue then takes no decision. */
  get isBusy() {
    return this.#pending > 0;
  }

  /** @param {(cause: Cause) => Promise<void>} draw Reads what the page shows, and shows it. */
  start(draw) {
    this.#draw = draw;
    listenForKeys();
    byId("undo").onclick = () => this.#turn(false);
    byId("redo").onclick = () => this.#turn(true);
    const look = () => this.#look();
    this.store.watch(look);
    addEventListener("focus", look);
    addEventListener("pageshow", look);
    document.addEventListener("visibilitychange", look);
    return this.redraw();
  }

  /** @param {Cause} cause */
  redraw(cause = "view") {
    return this.#enqueue(() => this.#catchUp(cause));
  }

  /**
   * Send an event, and catch up whether it is taken or refused.
   * @param {LogEvent} event
   * @param {() => void} [onTaken] Runs before the page is drawn again.
   */
  send(event, onTaken) {
    return this.attempt(async () => {
      const words = await this.store.submit(event);
      onTaken?.();
      return `Done: ${words}.`;
    });
  }

  /**
   * @param {() => Promise<string>} action It gives the words for the notice, or throws.
   * @returns {Promise<Error | null>} Why it failed.
   */
  attempt(action) {
    return this.#enqueue(async () => {
      let failure = null;
      try {
        say(await action());
      } catch (error) {
        failure = error instanceof Error ? error : new Error(String(error));
      }
      await this.#catchUp(failure ? "elsewhere" : "action");
      if (failure) complain(failure instanceof Away ? failure : `Not done. ${failure.message}`);
      return failure;
    });
  }

  /** @template T @param {() => Promise<T>} task */
  #enqueue(task) {
    this.#pending += 1;
    document.body.ariaBusy = "true";
    const done = this.#queue.then(task).finally(() => {
      this.#pending -= 1;
      document.body.ariaBusy = String(this.isBusy);
    });
    this.#queue = done.catch(complain);
    return done;
  }

  async #look() {
    if (this.#isLooking || this.isBusy) return;
    this.#isLooking = true;
    const state = await this.store.state().catch(() => null);
    this.#isLooking = false;
    byId("away").hidden = state !== null;
    this.#isBehind ||= state === null;
    const isNews = state?.revision !== this.state?.revision || this.#isBehind || this.isExpecting;
    if (state && isNews && !this.isBusy) await this.redraw("elsewhere");
  }

  /** @param {Cause} cause */
  async #catchUp(cause) {
    try {
      // The state is read first, so that a change during the drawing is noticed afterwards.
      this.state = await this.store.state();
      this.#isBehind = false;
      byId("away").hidden = true;
      this.#show(this.state);
      await this.#draw(cause);
      document.body.dataset.revision = String(this.state.revision);
    } catch (error) {
      this.#isBehind = error instanceof Away;
      byId("away").hidden = !this.#isBehind;
      if (!this.#isBehind) complain(error);
    }
  }

  /** @param {State} state */
  #show(state) {
    for (const name of /** @type {const} */ (["undo", "redo"])) {
      const button = byId(name, HTMLButtonElement);
      button.disabled = !state[name];
      button.title = state[name] ? `${button.textContent}: ${state[name].words}` : "";
    }
    if (!this.store.isOffline) {
      showCount("to-check", state.waiting, "waiting for a check");
      showCount("to-conflicts", state.conflicts, "to settle");
      byId("to-conflicts").hidden = !state.conflicts && document.body.dataset.page !== "conflicts";
    }
  }

  /** @param {boolean} redo */
  #turn(redo) {
    return this.attempt(async () => {
      const offer = redo ? this.state?.redo : this.state?.undo;
      if (!offer) throw new Error(`There is nothing to ${redo ? "redo" : "undo"}.`);
      await this.store.submit({ kind: "undo", id: newId(), event: offer.id, redo });
      this.onTurn(offer, redo);
      return `${redo ? "Done again" : "Undone"}: ${offer.words}.`;
    });
  }
}

/** @param {string} link @param {number} count @param {string} meaning */
function showCount(link, count, meaning) {
  const badge = /** @type {HTMLElement} */ (byId(link).lastElementChild);
  Object.assign(badge, { hidden: !count, textContent: capped(count), title: meaning });
}
