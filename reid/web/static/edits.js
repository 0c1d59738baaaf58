// From what a person did to an event. Each names just the photos that were shown, as they were.

import { hasPicture } from "./pictures.js";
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
 * The shown photos that an act on their whole group confirms. Waiting photos go on waiting, since
 * the act was not about them, and those without a picture stay proposals. But a group that has only
 * such photos is meant as it is.
 * @param {Group} group
 */
function vouchedFor(group) {
  const meant = group.photos.filter((photo) => !isWaiting(photo) || group.waiting === group.size);
  return meant.some(hasPicture) ? meant.filter(hasPicture) : meant;
}

/** What "Confirm N shown" confirms. @param {Group} group */
export function confirmable(group) {
  return group.photos.filter((photo) => !photo.decided && hasPicture(photo));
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

/** It names the confirmed ones too, so that it is refused if they have left. @param {Group} group */
export function confirmingShown(group) {
  const confirmed = group.photos.filter((photo) => photo.decided);
  return confirming(group, [...confirmable(group), ...confirmed]);
}

/**
 * The pairs that were told apart, and that joining these groups and photos brings together.
 * @param {Group[]} groups
 * @param {Photo[]} photos
 */
function reunited(groups, photos) {
  const moving = new Set(photos.map((photo) => photo.id));
  const isJoining = (/** @type {Photo} */ other) =>
    moving.has(other.id) || groups.some((group) => group.id === other.group);
  return groups.flatMap((group) => group.toldApart).filter(({ other }) => isJoining(other));
}

/**
 * The proposed photos of tracks among those pairs. Unless they are confirmed too, they would have to
 * leave, and that would break their tracks. `rejoined` in catalogue/proposals.py does the same for
 * an edit that is typed into the sheet.
 * @param {Group[]} groups
 * @param {Photo[]} photos
 */
function rejoined(groups, photos) {
  const own = reunited(groups, photos).map(({ photo }) => photo);
  return own.filter((photo) => !photo.decided && photo.track !== undefined);
}

/**
 * The pairs that a person has to see before `joining` confirms them as one individual: those that
 * were answered with "different", and those with a photo that it would confirm unseen.
 * @param {Group[]} groups
 * @param {Photo[]} photos
 */
export function overruledBy(groups, photos) {
  const meant = new Set([...photos, ...groups.flatMap(vouchedFor)].map((photo) => photo.id));
  const isMeant = (/** @type {Photo} */ photo) => photo.decided || meant.has(photo.id);
  const isConfirmed = (/** @type {Photo} */ photo) => isMeant(photo) || photo.track !== undefined;
  const pairs = reunited(groups, photos).filter(
    ({ photo, other, isAnswer }) =>
      isConfirmed(photo) && isConfirmed(other) && (isAnswer || !isMeant(photo)),
  );
  // Each of two groups may list the same pair.
  const byIds = new Map(pairs.map((pair) => [[pair.photo.id, pair.other.id].sort().join(), pair]));
  return [...byIds.values()];
}

/**
 * Merge some groups, and move some photos to them. The first that has a name takes the others in,
 * so that its number stays with its name.
 * @param {Group[]} groups
 * @param {Photo[]} photos
 * @param {Photo[]} shown All photos on the page.
 */
export function joining(groups, photos, shown) {
  const target = groups.find((group) => group.name) ?? groups[0];
  const ids = groups.map((group) => group.id);
  // Finding a proposed photo its place tells it apart from nobody.
  const leaving = photos.filter((photo) => photo.decided && !ids.includes(photo.group ?? ""));
  return edit(target.id, [...photos, ...groups.flatMap(vouchedFor), ...rejoined(groups, photos)], {
    absorbs: ids.filter((id) => id !== target.id),
    apart: apartFromTheRest(leaving, shown, photos),
    groups: groups.map((group) => seenGroup(group, groups.length > 1)),
  });
}

/** @param {Photo[]} photos @param {Photo[]} shown */
export function splitting(photos, shown) {
  return edit(newId(), photos, { apart: apartFromTheRest(photos, shown) });
}

/**
 * What a cut or an undone link confirms. A new individual needs some confirmed photos to last, so
 * unless it brings its own, it gets those that are shown of its first piece.
 * @param {Photo[]} leaving
 * @param {Photo[]} shown Of its first piece.
 */
export function foundersOf(leaving, shown) {
  if (leaving.some((photo) => photo.decided)) return [];
  return shown.some(hasPicture) ? shown.filter(hasPicture) : shown;
}

/**
 * A cut, or the undoing of a link. Some of a timeline becomes a new individual. But for the
 * founders, its proposed photos stay proposals.
 * @param {Group} group
 * @param {Photo[]} leaving
 * @param {Set<number>} founders
 * @param {number[]} border The photos on its two sides.
 */
export function parting(group, leaving, founders, border) {
  const isPlaced = (/** @type {Photo} */ photo) => photo.decided || founders.has(photo.id);
  return edit(newId(), leaving.filter(isPlaced), {
    along: leaving.filter((photo) => !isPlaced(photo)).map(seenPhoto),
    apart: [border],
    groups: [seenGroup(group, true)],
  });
}

/** @param {Photo[]} photos @param {Photo[]} shown */
export function ungrouping(photos, shown) {
  return edit(null, photos, { apart: apartFromTheRest(photos, shown) });
}

/**
 * Say who one photo shows. A group that is only proposed is confirmed in one photo too, its
 * *anchor*. That is its first with a picture, which is the one that the person compared.
 * @param {Photo | null} photo None for an upload, which the server adds to the edit.
 * @param {Group | null} group None for a new individual.
 * @param {Photo[]} shown
 */
export function identifying(photo, group, shown) {
  const photos = photo ? [photo] : [];
  const isLeaving = photo?.decided && photo.group !== group?.id;
  const apart = isLeaving ? apartFromTheRest(photos, shown) : [];
  if (!group) return edit(newId(), photos, { apart });
  const anchors = group.confirmed
    ? group.photos.filter((other) => other.decided)
    : [group.photos.find(hasPicture) ?? group.photos[0]];
  return edit(group.id, [...photos, ...anchors], { apart, groups: [seenGroup(group, false)] });
}

/**
 * Whether a photo's group is a new individual already, by the model's proposal: nobody has decided
 * on it, and it has no other photo from the first folder.
 * @param {Group} group
 */
export function isProposedAsNew(group) {
  return !group.name && !group.confirmed && (group.waiting === group.size || group.size === 1);
}

/**
 * Say that a photo shows a new individual. If the model proposes the same, the photo keeps its group.
 * @param {Photo} photo
 * @param {Group | null} own
 * @param {Photo[]} shown
 */
export function founding(photo, own, shown) {
  if (!own || !isProposedAsNew(own)) return identifying(photo, null, shown);
  return edit(own.id, [photo], { groups: [{ ...seenGroup(own, true), confirmed: 0 }] });
}
