// The offline page's caution about one individual twice in a photo, as in catalogue/boxes.py.

/** @import { Photo } from "./types.js" */

/**
 * @typedef {object} Boxes
 * @property {number} mostShared As in constraints/boxes.py.
 * @property {Record<number, {picture: number, edges: number[]}>} byPhoto
 */

/**
 * @param {Photo[]} members All photos of one group.
 * @param {Boxes} boxes
 * @param {(photo: Photo) => boolean} isMeant One of the two must be.
 * @returns {string} Empty if no two confirmed photos lie apart in one picture.
 */
export function cautionAbout(members, { mostShared, byPhoto }, isMeant = () => true) {
  const boxed = members.filter((photo) => photo.decided && byPhoto[photo.id]);
  for (const together of Map.groupBy(boxed, (photo) => byPhoto[photo.id].picture).values()) {
    for (const one of together.filter(isMeant)) {
      const { edges } = byPhoto[one.id];
      const other = together.find(({ id }) => sharedBy(edges, byPhoto[id].edges) < mostShared);
      if (other) {
        return (
          `${one.file} and ${other.file} lie apart in one photo, but are said to be one ` +
          "individual. That stands, but unless the photo shows a mirror or is a collage, correct it."
        );
      }
    }
  }
  return "";
}

/** How much of the smaller box lies in the other. @param {number[]} a @param {number[]} b */
function sharedBy(a, b) {
  const shared = a.map((edge, at) => (at < 2 ? Math.max : Math.min)(edge, b[at]));
  return areaOf(shared) / Math.min(areaOf(a), areaOf(b));
}

/** @param {number[]} edges */
function areaOf([left, top, right, bottom]) {
  return Math.max(0, right - left) * Math.max(0, bottom - top);
}
