// The offline Catalogue's store. It does in the page what the app's server does.

import { refusalOf, wordsFor } from "./local_admission.js";
import { cautionAbout } from "./local_boxes.js";
import { listingOf } from "./local_listing.js";
import { LocalLog } from "./local_log.js";
import { trackingOf } from "./local_pieces.js";
import { LocalState, UNGROUPED } from "./local_state.js";
import { isWaiting } from "./words.js";

/** @import { CatalogueData } from "./local_state.js" */
/** @import { Candidate, Entry, LogEvent, Query } from "./types.js" */

const COMPANIONS = 4;
const HISTORY_PHOTOS = 4;
const UNSIGNED = "somebody on an offline page";

export class LocalCatalogue {
  /** @type {LocalState | null} */
  #state = null;
  /** The name that the person has typed. A page cannot know their account. */
  author = "";

  /** @param {CatalogueData} data */
  constructor(data) {
    this.data = data;
    this.log = new LocalLog(data.key);
  }

  /** With all that any tab has done so far. */
  get now() {
    if (this.#state?.revision !== this.log.read().length) {
      this.#state = new LocalState(this.data, this.log);
    }
    return /** @type {LocalState} */ (this.#state);
  }

  /** What the page saves: the catalogue as it came, with the page's own events and groups. */
  get copy() {
    const numbers = Object.fromEntries(this.now.numbers);
    const own = this.log.entries.map(({ event }) => ({ ...event, by: this.#authorOf(event) }));
    const events = [...this.data.copy.events, ...own];
    return { ...this.data.copy, numbers, events };
  }

  /** A name that is typed late signs the earlier edits too. @param {LogEvent} event */
  #authorOf(event) {
    return event.by || this.author || UNSIGNED;
  }

  state = async () => {
    const { groups } = this.now;
    const photos = [...this.now.photos.values()];
    return {
      ...this.log.state(),
      groups: groups.size - Number(groups.has(UNGROUPED)),
      fewest: this.now.fewest,
      photos: photos.length,
      confirmed: photos.filter((photo) => photo.decided && photo.group).length,
      waiting: photos.filter(isWaiting).length,
    };
  };

  /** @param {LogEvent} unsigned */
  submit = async (unsigned) => {
    const event = { ...unsigned, by: this.author };
    const { now } = this;
    if (event.kind === "undo") return this.log.turn(event);
    if (event.kind !== "edit") throw new Error("This page takes only edits.");
    const refusal = refusalOf(now, event, this.data);
    if (refusal) throw new Error(refusal);
    const words = this.log.add(event, wordsFor(now, event));
    const members = this.now.groups.get(event.group ?? "")?.photos ?? [];
    const caution = cautionAbout(members, this.data.boxes, ({ id, group }) => {
      const before = now.photos.get(id);
      return !before?.decided || before.group !== group;
    });
    return caution ? `${words}. ${caution.slice(0, -1)}` : words; // The page adds the full stop.
  };

  /** @param {Query} query */
  groups = async (query) => {
    const { now } = this;
    const { groups, more } = listingOf([...now.groups.values()], query);
    const members = groups.flatMap((group) => group.members ?? []);
    return { groups, more, tracking: trackingOf(this.data, now, members) };
  };

  tracking = async () => trackingOf(this.data, this.now, this.now.photos.values());

  /** @param {string} id @param {number} count */
  individual = async (id, count) => {
    const { now } = this;
    const survivor = now.decisions.survivor(id) ?? id;
    const group = now.groups.get(survivor) ?? now.groupOf(survivor, []);
    return {
      group: { ...group, photos: group.photos.slice(0, count) },
      dated: group.photos.filter((photo) => photo.time),
      described: group.photos.filter((photo) => photo.details),
      caution: cautionAbout(group.photos, this.data.boxes),
      history: this.#history(survivor),
    };
  };

  /** @param {string} id @returns {Entry[]} */
  #history(id) {
    const { decisions, photos } = this.now;
    const isOurs = (/** @type {string | null} */ group) => decisions.survivor(group) === id;
    const earlier = Object.entries(this.data.history).filter(([group]) => isOurs(group));
    const counting = new Set(this.log.counting);
    const own = this.log.entries.flatMap((entry) => {
      const { event, words } = entry;
      if (event.kind !== "edit") return [];
      const groups = [event.group, ...event.absorbs, ...event.photos.map((seen) => seen.group)];
      if (!groups.some(isOurs)) return [];
      const changed = event.photos.filter((seen) => !seen.decided || seen.group !== event.group);
      return {
        words,
        by: this.#authorOf(event),
        time: event.time ?? "",
        source: "",
        lapsed: counting.has(entry) ? "" : "undone",
        photos: changed.slice(0, HISTORY_PHOTOS).flatMap((seen) => photos.get(seen.photo) ?? []),
      };
    });
    return [...earlier.flatMap(([, entries]) => entries), ...own];
  }

  /** They were ranked when the page was written, and follow their photos. @param {string} id */
  duplicates = async (id) => {
    const { photos, groups } = this.now;
    /** @type {Map<string, Candidate>} */
    const found = new Map();
    for (const { query, photo, similarity, apart, beside } of this.data.duplicates[id] ?? []) {
      const best = photos.get(photo);
      const own = groups.get(id)?.photos.find((one) => one.id === query) ?? null;
      const other = groups.get(best?.group ?? "");
      if (!best || !other || other.id === id || found.has(other.id)) continue;
      const companions = other.photos.filter((one) => one !== best).slice(0, COMPANIONS);
      const group = { ...other, photos: [best, ...companions] };
      found.set(other.id, { group, similarity, marks: null, apart, beside, query: own });
    }
    return [...found.values()];
  };
}
