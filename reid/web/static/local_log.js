// The events that were made on an offline page. The browser keeps them, for all the page's tabs.

import { complain } from "./notice.js";

/** @import { LogEvent, Offer, State, Undo } from "./types.js" */
/** @typedef {{event: LogEvent, words: string}} LocalEntry */

export class LocalLog {
  /** @type {LocalEntry[]} */
  entries = [];
  #key;

  /** @param {string} key */
  constructor(key) {
    this.#key = `reid ${key}`;
  }

  /** Take in what another tab has added. A log only grows. */
  read() {
    try {
      const stored = JSON.parse(localStorage.getItem(this.#key) ?? "[]");
      if (stored.length >= this.entries.length) this.entries = stored;
    } catch {
      // Without storage the entries last as long as the page does, which `add` has said.
    }
    return this.entries;
  }

  /** @param {LogEvent} event @param {string} words */
  add(event, words) {
    this.entries = [...this.entries, { event: { ...event, time: localTime() }, words }];
    try {
      localStorage.setItem(this.#key, JSON.stringify(this.entries));
    } catch {
      const warning = "This browser keeps no more progress. Save before you leave.";
      setTimeout(() => complain(warning)); // After the notice that the event was taken.
    }
    return words;
  }

  /** The entries that were not undone. Undos themselves are left out. */
  get counting() {
    const undone = new Set();
    for (const { event } of this.entries) {
      if (event.kind !== "undo") continue;
      if (event.redo) undone.delete(event.event);
      else undone.add(event.event);
    }
    return this.entries.filter(({ event }) => event.kind !== "undo" && !undone.has(event.id));
  }

  /** What can be undone and redone, as `to_undo` and `to_redo` in catalogue/log.py find it. */
  get offers() {
    /** @type {LocalEntry[]} */
    const done = [];
    /** @type {LocalEntry[]} */
    let undone = [];
    for (const entry of this.entries) {
      const { event } = entry;
      if (event.kind !== "undo") {
        done.push(entry);
        undone = [];
      } else if (event.redo) done.push(...undone.splice(-1));
      else undone.push(...done.splice(-1));
    }
    return { undo: offerOf(done.at(-1)), redo: offerOf(undone.at(-1)) };
  }

  /** @returns {State} With no counts, which are the catalogue's to give. */
  state() {
    const counts = {
      groups: 0,
      fewest: 0,
      photos: 0,
      confirmed: 0,
      waiting: 0,
      conflicts: 0,
      typed: 0,
    };
    return { revision: this.read().length, ...this.offers, ...counts };
  }

  /** @param {Undo} event */
  turn(event) {
    const offer = this.offers[event.redo ? "redo" : "undo"];
    if (offer?.id !== event.event) {
      throw new Error("Something else has been done since this page was shown.");
    }
    return this.add(event, `${event.redo ? "redo" : "undo"}: ${offer.words}`);
  }
}

/** @param {LocalEntry | undefined} entry @returns {Offer | null} */
function offerOf(entry) {
  if (!entry) return null;
  const { event, words } = entry;
  return { id: event.id, words, about: event.kind === "answer" ? [event.a, event.b] : [] };
}

/** As in 2024-05-17T06:30:00, by this computer's clock. */
function localTime() {
  const now = new Date();
  return new Date(now.getTime() - now.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}
