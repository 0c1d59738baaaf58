// What every page has: it keeps in step with the catalogue, sends events, and offers undo and redo.

import { byId, counted } from "./dom.js";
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
  /** How many of the pending tasks are actions that the store has not answered yet. */
  #unsaved = 0;
  /** Whether one of the pending tasks is a drawing that nobody here asked for. */
  #isFollowing = false;
  /** @type {State | null} The state of the last drawing that has ended. */
  #drawn = null;
  /** Whether a poll is under way. */
  #isLooking = false;
  /** Whether the last read failed, so that the page must be drawn again once the app is back. */
  #isBehind = true;

  /** @param {Store} store */
  constructor(store) {
    this.store = store;
  }

  get #isBusy() {
    return this.#pending > 0;
  }

  /**
   * Whether the page is moving on at the person's own word. A queue then takes no decision, since
   * that would be meant for what is not shown yet.
   */
  get isMovingOn() {
    return this.#pending > Number(this.#isFollowing);
  }

  /** @param {(cause: Cause) => Promise<void>} draw Reads what the page shows, and shows it. */
  start(draw) {
    this.#draw = draw;
    listenForKeys();
    byId("undo").onclick = () => this.#turn(false);
    byId("redo").onclick = () => this.#turn(true);
    const look = () => this.#look();
    this.store.watch(look);
    addEventListener("beforeunload", (event) => {
      if (this.#unsaved > 0) event.preventDefault(); // The browser then asks before it leaves.
    });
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
    this.#unsaved += 1;
    return this.#enqueue(async () => {
      let failure = null;
      try {
        say(await action());
      } catch (error) {
        failure = error instanceof Error ? error : new Error(String(error));
      }
      this.#unsaved -= 1;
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
      document.body.ariaBusy = String(this.#isBusy);
    });
    this.#queue = done.catch(complain);
    return done;
  }

  async #look() {
    if (this.#isLooking || this.#isBusy) return;
    this.#isLooking = true;
    const state = await this.store.state().catch(() => null);
    this.#isLooking = false;
    byId("away").hidden = state !== null;
    this.#isBehind ||= state === null;
    const isNews = state?.revision !== this.state?.revision || this.#isBehind || this.isExpecting;
    if (!state || !isNews || this.#isBusy) return;
    this.#isFollowing = true;
    await this.redraw("elsewhere");
    this.#isFollowing = false;
  }

  /** @param {Cause} cause */
  async #catchUp(cause) {
    try {
      // The state is read first, so that a change during the drawing is noticed afterwards.
      const state = await this.store.state();
      if (this.state) announceTyped(this.state, state);
      this.state = state;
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
    this.#drawn = this.state;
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

  /** Undo, or redo. @param {boolean} redo */
  #turn(redo) {
    // It is meant for the person's own action if one is under way, and else for what is on offer.
    const seen = this.isMovingOn ? null : this.#drawn;
    return this.attempt(async () => {
      const offer = (seen ?? this.state)?.[redo ? "redo" : "undo"];
      if (!offer) throw new Error(`There is nothing to ${redo ? "redo" : "undo"}.`);
      await this.store.submit({ kind: "undo", id: newId(), event: offer.id, redo });
      this.onTurn(offer, redo);
      return `${redo ? "Done again" : "Undone"}: ${offer.words}.`;
    });
  }
}

/** The app takes a saved clusters.csv by itself. @param {State} before @param {State} now */
function announceTyped(before, now) {
  if (now.typed <= before.typed) return;
  const taken = `Took ${counted(now.typed - before.typed, "edit")} from clusters.csv.`;
  const hasConflicts = now.conflicts > before.conflicts;
  say(hasConflicts ? `${taken} What contradicts the catalogue waits under Conflicts.` : taken);
}

/** @param {string} link @param {number} count @param {string} meaning */
function showCount(link, count, meaning) {
  const badge = /** @type {HTMLElement} */ (byId(link).lastElementChild);
  Object.assign(badge, { hidden: !count, textContent: capped(count), title: meaning });
}
