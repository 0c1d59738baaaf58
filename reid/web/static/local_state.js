// The offline page's catalogue at one moment: its edits folded over the model's proposals.

import { Decisions } from "./fold.js";
import { isWaiting } from "./words.js";

/** @import { Folded } from "./fold.js" */
/** @import { LocalLog } from "./local_log.js" */
/** @import { Candidate, Entry, Group, Photo, Rings, Track } from "./types.js" */

/**
 * What offline.py puts in the page.
 * @typedef {object} CatalogueData
 * @property {string} key
 * @property {string[]} columns
 * @property {number} version
 * @property {Copy} copy
 * @property {(Photo & {typical: number, seconds?: number[]})[]} photos In the order of the copy's.
 * @property {Record<number, Track>} tracks
 * @property {Folded} decisions
 * @property {number[][]} answeredApart The pairs on which the answer "different" stands.
 * @property {Record<number, string | null>} origins The model's groups for proposals that have moved.
 * @property {import("./local_names.js").NameRule} nameRule
 * @property {[number, number][]} overlaps The pairs of tracks that share a frame.
 * @property {import("./local_boxes.js").Boxes} boxes
 * @property {Record<string, Entry[]>} history
 * @property {Record<string, Duplicate[]>} duplicates
 * @property {Record<string, Rings>} rings
 * @property {Record<number, string>} originals
 */

/** @typedef {{query: number, photo: number} & Pick<Candidate, "similarity" | "apart" | "beside">} Duplicate */

/**
 * As catalogue/page_file.py has it.
 * @typedef {object} Copy
 * @property {{proposed: string | null}[]} photos
 * @property {Record<string, number>} numbers
 * @property {unknown[]} events
 * @property {number} unused
 */

export const UNGROUPED = "none";

export class LocalState {
  /** @type {Map<number, Photo>} */
  photos = new Map();
  /** @type {Map<string, Group>} Those that have photos, each with all of them. */
  groups = new Map();

  /** @param {CatalogueData} data @param {LocalLog} log */
  constructor(data, log) {
    this.revision = log.entries.length;
    this.numbers = numbersOf(data.copy, log);
    this.decisions = new Decisions(data.decisions);
    const proposals = new Map(
      data.photos.map(({ id }, row) => [id, data.copy.photos[row].proposed]),
    );
    for (const { event } of log.counting) {
      if (event.kind !== "edit") continue;
      this.decisions.apply(event);
      // As `_take_along` in catalogue/followers.py. No model moves a proposal on this page.
      for (const seen of event.along ?? []) proposals.set(seen.photo, event.group);
    }

    const photos = data.photos.map((photo) => {
      const place = this.decisions.places.get(photo.id);
      const group = this.decisions.survivor(place ?? proposals.get(photo.id) ?? null);
      return { ...photo, group, decided: place !== undefined };
    });
    photos.sort((a, b) => Number(isWaiting(b)) - Number(isWaiting(a)) || b.typical - a.typical);
    for (const photo of photos) this.photos.set(photo.id, photo);

    for (const [id, members] of Map.groupBy(photos, (photo) => photo.group ?? UNGROUPED)) {
      this.groups.set(id, this.groupOf(id, members));
    }
    const answered = new Set(data.answeredApart.flatMap(([a, b]) => [`${a} ${b}`, `${b} ${a}`]));
    for (const [a, b] of this.decisions.apart) {
      this.#noteApart(a, b, answered.has(`${a} ${b}`));
      this.#noteApart(b, a, answered.has(`${a} ${b}`));
    }
  }

  /**
   * As `_told_apart` in views.py.
   * @param {number} own @param {number} partner @param {boolean} isAnswer
   */
  #noteApart(own, partner, isAnswer) {
    const [photo, other] = [this.photos.get(own), this.photos.get(partner)];
    if (!photo?.group || !other || photo.group === other.group) return;
    if (isAnswer || (!photo.decided && photo.track !== undefined)) {
      this.groups.get(photo.group)?.toldApart.push({ photo, other, isAnswer });
    }
  }

  /** How many groups may be left once their sides are joined, as in catalogue/sides.py. */
  get fewest() {
    const groups = [...this.groups.values()].filter((group) => group.id !== UNGROUPED);
    const bySide = Map.groupBy(
      groups.flatMap((group) => group.sides),
      (side) => side,
    );
    const most = Math.max(0, ...[...bySide.values()].map((shown) => shown.length));
    return most + groups.filter((group) => !group.sides.length).length;
  }

  /** @param {string} id @param {Photo[]} photos @returns {Group} */
  groupOf(id, photos) {
    return {
      id,
      number: this.numbers.get(id) ?? -1,
      name: this.decisions.names.get(id) ?? "",
      size: photos.length,
      confirmed: photos.filter((photo) => photo.decided).length,
      waiting: photos.filter(isWaiting).length,
      matching: photos.length,
      sides:
        id === UNGROUPED ? [] : [...new Set(photos.flatMap((photo) => photo.side ?? []))].sort(),
      toldApart: [],
      photos,
    };
  }
}

/**
 * A new individual gets the next number, and keeps it even if it is undone.
 * @param {Copy} copy
 * @param {LocalLog} log
 */
function numbersOf(copy, log) {
  const numbers = new Map(Object.entries(copy.numbers));
  let unused = [...numbers.values()].reduce((most, one) => Math.max(most, one + 1), copy.unused);
  for (const { event } of log.entries) {
    if (event.kind === "edit" && event.group && !numbers.has(event.group)) {
      numbers.set(event.group, unused);
      unused += 1;
    }
  }
  return numbers;
}
