// The photos and groups that are selected, by id, each as it was last shown.

import { counted } from "./dom.js";

/** @import { Group, Photo } from "./types.js" */

export class Selection {
  /** @type {Map<number, Photo>} */
  photos = new Map();
  /** @type {Map<string, Group>} */
  groups = new Map();
  /** How often something was dropped. An action that was asked for before that is not sent. */
  drops = 0;

  get size() {
    return this.photos.size + this.groups.size;
  }

  get words() {
    const groups = this.groups.size && counted(this.groups.size, "group");
    const photos = this.photos.size && counted(this.photos.size, "photo");
    return [groups, photos].filter(Boolean).join(" and ");
  }

  clear() {
    this.photos.clear();
    this.groups.clear();
  }

  /** @param {Photo} photo */
  togglePhoto(photo) {
    if (!this.photos.delete(photo.id)) this.photos.set(photo.id, photo);
  }

  /** @param {Group} group */
  toggleGroup(group) {
    if (!this.groups.delete(group.id)) this.groups.set(group.id, group);
  }

  /**
   * Drop whatever is no longer shown, or no longer as it was.
   * @param {Group[]} shown
   * @param {string | null} own A group that the person has just named or confirmed on this page.
   * @returns {string} What was dropped, in words.
   */
  keepTo(shown, own) {
    // A timeline stands for all its photos, and the page says how many of those are out of sight.
    const listed = shown.flatMap((group) => group.members ?? group.photos);
    const photos = new Map(listed.map((one) => [one.id, one]));
    const dropped = new Selection();
    const isAsSeen = (/** @type {Photo} */ before, /** @type {Photo} */ now) =>
      now.group === before.group && (now.decided === before.decided || now.group === own);

    for (const [id, before] of this.photos) {
      const now = photos.get(id);
      if (now && isAsSeen(before, now)) this.photos.set(id, now);
      else dropped.photos.set(id, before);
    }
    for (const [id, before] of this.groups) {
      const now = shown.find((group) => group.id === id);
      const hasSamePhotos = before.photos.every((one) => isAsSeen(one, photos.get(one.id) ?? one));
      const isSame = now?.size === before.size && (now.name === before.name || id === own);
      if (now && isSame && hasSamePhotos) this.groups.set(id, now);
      else dropped.groups.set(id, before);
    }

    for (const id of dropped.photos.keys()) this.photos.delete(id);
    for (const id of dropped.groups.keys()) this.groups.delete(id);
    if (dropped.size) this.drops += 1;
    return dropped.words;
  }
}
