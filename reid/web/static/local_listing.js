// The offline Catalogue's list: searching, filtering, ordering and paging, as listing.py does it.

import { isWaiting, plain } from "./words.js";

/** @import { Group, Photo, Query } from "./types.js" */

const FIRST_PHOTOS = 12;

/** @type {Record<string, (a: Group, b: Group) => number>} */
const ORDERS = {
  number: () => 0,
  name: (a, b) => Number(!a.name) - Number(!b.name) || a.name.localeCompare(b.name),
  size: (a, b) => b.size - a.size,
};

/** @type {Record<string, (photo: Photo, group: Group) => boolean>} */
const FILTERS = {
  all: () => true,
  waiting: isWaiting,
  proposed: (photo) => !photo.decided,
  named: (_, group) => group.name !== "",
  unnamed: (photo, group) => group.name === "" && photo.group !== null,
  ungrouped: (photo) => photo.group === null,
};

/** @type {Map<number, {name: string, listed: string}>} Each photo, as a search reads it. */
const searchable = new Map();

/** @param {Group[]} groups Each with all its photos. @param {Query} query */
export function listingOf(groups, query) {
  const parts = query.search.split(",").map((part) => plain(part).trim().replace(/\s+/g, " "));
  const terms = parts.filter(Boolean);
  const opposite = groups.find((group) => group.id === query.opposite);
  const offered = opposite ? groups.filter((group) => showsOtherSides(group, opposite)) : groups;
  const found = offered.flatMap((group) => {
    const isWhole = !terms.length || terms.some((term) => findsGroup(term, group));
    const photos = group.photos
      .filter((photo) => FILTERS[query.filter](photo, group))
      .filter((photo) => isWhole || terms.some((term) => findsPhoto(term, photo)));
    const isTracked = group.number >= 0 && group.photos.some((photo) => photo.track !== undefined);
    const timeline = isTracked && { members: group.photos, found: photos.map((photo) => photo.id) };
    return photos.length
      ? [{ ...group, ...timeline, photos, matching: photos.length, isWhole }]
      : [];
  });
  found.sort(
    (a, b) =>
      Number(a.number < 0) - Number(b.number < 0) ||
      Number(b.isWhole) - Number(a.isWhole) ||
      ORDERS[query.order](a, b) ||
      a.number - b.number,
  );
  const more = found.filter((group) => group.number >= 0).length > query.count;
  const listed = more ? found.slice(0, query.count) : found;
  return { groups: listed.map((group) => paged(group, query)), more };
}

/** @param {Group} group @param {Group} other */
function showsOtherSides({ sides }, other) {
  return sides.length > 0 && !sides.some((side) => other.sides.includes(side));
}

/** @param {string} term @param {Group} group */
function findsGroup(term, group) {
  const number = term.match(/^(?:group |individual )?(\d+)$/)?.[1];
  return Number(number) === group.number || plain(group.name).includes(term);
}

/** @param {string} term @param {Photo} photo */
function findsPhoto(term, photo) {
  if (/^(group|individual) \d+$/.test(term)) return false;
  const isTrack = /(^| )track \S+$/.test(term);
  if (isTrack && ` ${plain(photo.trackTitle ?? "")}`.endsWith(` ${term}`)) return true;
  const own = searchable.get(photo.id) ?? searchableOf(photo);
  searchable.set(photo.id, own);
  const words = own.listed && asWords(term);
  return own.name.includes(term) || (words !== "" && own.listed.includes(words));
}

/** Its file and identity; and its side and details, each with its name. @param {Photo} photo */
function searchableOf({ file, identity, side, details }) {
  const cells = [["side", side], ...(details ?? [])].filter(([, value]) => value);
  const listed = cells.map((cell) => asWords(plain(cell.join(" ")))).join("");
  return { name: plain(`${file} ${identity ?? ""}`), listed };
}

/** With a space around each word, so that "male" does not find "female". @param {string} text */
function asWords(text) {
  const words = text.match(/[\p{L}\p{N}_]+/gu);
  return words ? ` ${words.join(" ")} ` : "";
}

/** @param {Group} group @param {Query} query */
function paged(group, query) {
  const count = query.unfolded.get(group.id) ?? FIRST_PHOTOS;
  if (group.number < 0) {
    const open = group.photos.toSorted(
      (a, b) => Number(a.decided) - Number(b.decided) || a.id - b.id,
    );
    return { ...group, photos: open.slice(0, count) };
  }
  return { ...group, photos: group.photos.slice(0, count) };
}
