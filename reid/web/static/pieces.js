// The pieces of some tracks: their order in each individual, and the cuts between them.

import { isWaiting } from "./words.js";

/** @import { Photo, Piece, Track, Tracking } from "./types.js" */

/** @typedef {"person" | "model" | "both"} Maker With "both", a person confirmed what the model did. */

/**
 * Where a piece's track goes on in another group.
 * @typedef {{other: PlacedPiece, maker: Maker}} Cut
 */

/**
 * A piece with all that its timeline says of it.
 * @typedef {object} Placing
 * @property {Track} track In place of its id.
 * @property {number[] | null} moments Its start and end on the clock that all clips share.
 * @property {Cut} [cutBefore]
 * @property {Cut} [cutAfter]
 */

/** @typedef {Omit<Piece, "track"> & Placing} PlacedPiece */

const NAMES = new Intl.Collator("en", { numeric: true }); // So clip9 comes before clip10.

export class Pieces {
  /** @param {Tracking} tracking */
  constructor({ tracks, pieces, apart }) {
    /** @type {PlacedPiece[]} */
    this.all = pieces.map((piece) => placed(piece, tracks[piece.track]));
    this.haveFrames = pieces.some((piece) => piece.frames);
    noteCuts(this.all, apart);
    const grouped = this.all.filter((piece) => piece.group).sort(inTime);
    /** Each individual's, in the order of time. */
    this.byGroup = Map.groupBy(grouped, (piece) => piece.group);
  }
}

/** @param {Piece} piece @param {Track} track @returns {PlacedPiece} */
function placed(piece, track) {
  const { start } = track;
  const moments = start === null ? null : piece.seconds?.map((second) => start + second);
  return { ...piece, track, moments: moments ?? null };
}

/**
 * A cut is a person's if the model did not part its two sides. The model may have regrouped one
 * side since, so it is also a person's if the photos on its two sides are told apart.
 * @param {PlacedPiece[]} pieces By track, and within a track by time.
 * @param {number[][]} apart
 */
function noteCuts(pieces, apart) {
  const pairs = new Set(apart.map(([a, b]) => `${a} ${b}`));
  for (const [before, after] of neighbours(pieces)) {
    if (before.track !== after.track) continue;
    const areApart = pairs.has(`${before.photos.at(-1)} ${after.photos[0]}`);
    const maker = areApart || before.proposed[1] === after.proposed[0] ? "person" : "model";
    before.cutAfter = { other: after, maker };
    after.cutBefore = { other: before, maker };
  }
}

/**
 * @param {PlacedPiece} before
 * @param {PlacedPiece} after
 * @param {Photo[][]} photos Those of each.
 * @returns {Maker}
 */
export function makerOfLink(before, after, photos) {
  // A photo that was decided before the model ran, as by a list's names, has no proposal.
  const [from, to] = [before.proposed[1], after.proposed[0]];
  const wereProposed = from !== null && to !== null;
  const isConfirmed = photos.every((own) => own.some((photo) => photo.decided));
  if (isConfirmed) return wereProposed && from === to ? "both" : "person";
  // A piece that waits was put here by the model, though its group may be a person's making.
  const waits = photos.some((own) => own.every(isWaiting));
  return wereProposed && from !== to && !waits ? "person" : "model";
}

/** On the shared clock; then those without it, by clip. @param {PlacedPiece} a @param {PlacedPiece} b */
function inTime(a, b) {
  return (
    Number(!a.moments) - Number(!b.moments) ||
    (a.moments?.[0] ?? 0) - (b.moments?.[0] ?? 0) ||
    NAMES.compare(a.track.clip, b.track.clip) ||
    (a.frames?.[0] ?? 0) - (b.frames?.[0] ?? 0) ||
    NAMES.compare(a.time, b.time)
  );
}

/** A clip whose camera is not known counts as one of its own. @param {PlacedPiece} piece */
export function cameraOf(piece) {
  return piece.track.camera || piece.track.clip;
}

/** Each item with the next. @template T @param {T[]} items @returns {[T, T][]} */
export function neighbours(items) {
  return items.slice(1).map((item, at) => [items[at], item]);
}
