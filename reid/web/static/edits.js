// From what a person did to an event. Each names just the photos that were shown, as they were.

import { isWaiting } from "./words.js";

/** @import { Edit, Group, Photo, SeenGroup, SeenPhoto } from "./types.js" */

export function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(10));
  return [...bytes].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** @param {Photo} photo @returns {SeenPhoto} */
function seenPhoto(photo) {
  return { photo: photo.id, group: photo.group, decided: photo.decided };
}

/** @param {Group} group @param {boolean} isWhole @returns {SeenGroup} */
function seenGroup(group, isWhole) {
  return { group: group.id, name: group.name, size: isWhole ? group.size : null };
}

/** @param {string | null} group @param {Photo[]} photos @param {Partial<Edit>} more @returns {Edit} */
function edit(group, photos, more) {
  const distinct = new Map(photos.map((photo) => [photo.id, seenPhoto(photo)]));
  const nothing = { absorbs: [], name: null, apart: [], groups: [] };
  return { kind: "edit", id: newId(), group, photos: [...distinct.values()], ...nothing, ...more };
}

/**
 * The shown photos that an act on their whole group confirms. New photos among known ones go on
 * waiting, since the act was not about them.
 * @param {Group} group
 */
function vouchedFor(group) {
  return group.photos.filter((photo) => !isWaiting(photo) || group.waiting === group.size);
}

/**
 * Pairs each photo that leaves with a shown one that stays behind, a confirmed one if there is any.
 * @param {Photo[]} leaving
 * @param {Photo[]} shown
 * @param {Photo[]} moving All that the edit moves.
 */
function apartFromTheRest(leaving, shown, moving = leaving) {
  const ids = new Set(moving.map((photo) => photo.id));
  const staying = shown.filter((photo) => photo.group !== null && !ids.has(photo.id));
  return leaving.flatMap((photo) => {
    const own = staying.filter((other) => other.group === photo.group);
    const lead = own.find((other) => other.decided) ?? own.find((other) => !isWaiting(other));
    const other = lead ?? own[0];
    return other ? [[photo.id, other.id]] : [];
  });
}

/** @param {Group} group @param {string} name */
export function naming(group, name) {
  const photos = name ? vouchedFor(group) : [];
  return edit(group.id, photos, { name, groups: [seenGroup(group, true)] });
}

/** @param {Group} group @param {Photo[]} photos Some of its own. */
export function confirming(group, photos) {
  return edit(group.id, photos, { groups: [seenGroup(group, false)] });
}

/**
 * The group that takes the others in: a named one, so that its number stays with its name.
 * @param {Group[]} groups
 */
export function absorberOf(groups) {
  return groups.find((group) => group.name) ?? groups[0];
}

/**
 * Merge some groups, and move some photos to them.
 * @param {Group[]} groups
 * @param {Photo[]} photos
 * @param {Photo[]} shown All photos on the page.
 */
export function joining(groups, photos, shown) {
  const target = absorberOf(groups);
  const ids = groups.map((group) => group.id);
  // Finding a proposed photo its place tells it apart from nobody.
  const leaving = photos.filter((photo) => photo.decided && !ids.includes(photo.group ?? ""));
  return edit(target.id, [...photos, ...groups.flatMap(vouchedFor)], {
    absorbs: ids.filter((id) => id !== target.id),
    apart: apartFromTheRest(leaving, shown, photos),
    groups: groups.map((group) => seenGroup(group, groups.length > 1)),
  });
}

/** @param {Photo[]} photos @param {Photo[]} shown */
export function splitting(photos, shown) {
  return edit(newId(), photos, { apart: apartFromTheRest(photos, shown) });
}

/** @param {Photo[]} photos @param {Photo[]} shown */
export function ungrouping(photos, shown) {
  return edit(null, photos, { apart: apartFromTheRest(photos, shown) });
}

/**
 * Say who one photo shows. A group that is only proposed is anchored by its first photo, which is
 * the one that the person compared.
 * @param {Photo} photo
 * @param {Group | null} group None for a new individual.
 * @param {Photo[]} shown
 */
export function identifying(photo, group, shown) {
  const isLeaving = photo.decided && photo.group !== group?.id;
  const apart = isLeaving ? apartFromTheRest([photo], shown) : [];
  if (!group) return edit(newId(), [photo], { apart });
  const confirmed = group.photos.filter((other) => other.decided);
  const anchors = group.confirmed ? confirmed : group.photos.slice(0, 1);
  return edit(group.id, [photo, ...anchors], { apart, groups: [seenGroup(group, false)] });
}
