// What edits mean, for the offline page. It mirrors `_edit` in catalogue/fold.py, and recorded cases
// hold both to one result. The page starts from the decisions that Python had folded so far.

/** @import { Edit } from "./types.js" */

/**
 * @typedef {object} Folded
 * @property {[number, string][]} places
 * @property {[string, string][]} names
 * @property {[string, string][]} merged
 * @property {[number, number][]} ties
 * @property {number[][]} apart
 */

const REMOVED = ""; // The place of a photo that a person took out of all groups.

export class Decisions {
  /** @type {Map<number, Set<number>>} The photos that an answer says are the same, both ways. */
  #ties = new Map();

  /** @param {Folded} start */
  constructor(start) {
    this.places = new Map(start.places);
    this.names = new Map(start.names);
    this.merged = new Map(start.merged);
    this.apart = [...start.apart];
    for (const [a, b] of start.ties) {
      this.#ties.set(a, this.#partners(a).add(b));
      this.#ties.set(b, this.#partners(b).add(a));
    }
  }

  /** The group that this one is now part of, after any merges. @param {string | null} group */
  survivor(group) {
    let found = group;
    while (found && this.merged.has(found)) found = this.merged.get(found) ?? null;
    return found || null;
  }

  /** The group that a photo is confirmed in. @param {number} photo */
  individualOf(photo) {
    return this.survivor(this.places.get(photo) ?? null);
  }

  /** A photo, and all that chains of "same" connect it to. @param {number} photo */
  tiedWith(photo) {
    const found = new Set([photo]);
    for (const member of found) {
      for (const partner of this.#partners(member)) found.add(partner);
    }
    return found;
  }

  /** @param {Edit} edit */
  apply(edit) {
    const target = this.survivor(edit.group);
    if (target) {
      for (const group of edit.absorbs) this.#merge(this.survivor(group) ?? target, target);
    }
    this.#cutTies(edit, target);
    for (const seen of edit.photos) {
      for (const photo of this.tiedWith(seen.photo)) this.places.set(photo, target ?? REMOVED);
    }
    for (const pair of edit.apart) this.apart.push(pair);
    if (target && edit.name !== null) this.names.set(target, edit.name);
  }

  /** @param {number} photo @returns {Set<number>} */
  #partners(photo) {
    return this.#ties.get(photo) ?? new Set();
  }

  /**
   * An edit outranks the answers that tie its photos to those that it leaves behind.
   * @param {Edit} edit
   * @param {string | null} target
   */
  #cutTies(edit, target) {
    const moving = [...edit.photos, ...(edit.along ?? [])];
    const placed = new Set(moving.map((seen) => seen.photo));
    for (const seen of moving) {
      // Confirming a photo, or finding a proposed one its place, separates it from nobody.
      const hasMoved = this.survivor(seen.group) !== target;
      const separates = hasMoved && (seen.decided || edit.apart.length > 0);
      for (const partner of [...this.#partners(seen.photo)]) {
        const isElsewhere = ![null, target].includes(this.individualOf(partner));
        if (target === null || (!placed.has(partner) && (separates || isElsewhere))) {
          this.#partners(seen.photo).delete(partner);
          this.#partners(partner).delete(seen.photo);
        }
      }
    }
  }

  /** The group that absorbs keeps its name. @param {string} group @param {string} into */
  #merge(group, into) {
    if (group === into) return;
    this.merged.set(group, into);
    this.names.set(into, this.names.get(into) || this.names.get(group) || "");
    this.names.delete(group);
  }
}
