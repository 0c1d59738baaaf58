// A group's photos, sorted into the pieces of tracks that they stand for.

/** @import { Photo } from "./types.js" */
/** @typedef {{title: string, photos: Photo[]}} Piece */

/**
 * A piece is one track in consecutive frames. Photos without a track form a last one.
 * @param {Photo[]} photos By track, and within a track by frame.
 * @returns {Piece[]} In the order of time.
 */
export function piecesOf(photos) {
  /** @type {Photo[][]} */
  const pieces = [];
  for (const photo of photos) {
    const piece = pieces.at(-1);
    if (piece && continues(piece[piece.length - 1], photo)) piece.push(photo);
    else pieces.push([photo]);
  }
  const start = (/** @type {Photo[]} */ [first]) => first.frames?.[0] ?? Number.MAX_SAFE_INTEGER;
  pieces.sort((a, b) => start(a) - start(b));
  return pieces.map((piece) => ({ title: titleOfPiece(piece), photos: piece }));
}

/** @param {Photo} last @param {Photo} next */
function continues(last, next) {
  const hasGap = last.frames && next.frames && next.frames[0] > last.frames[1] + 1;
  return last.track === next.track && !hasGap;
}

/** @param {Photo[]} piece */
function titleOfPiece(piece) {
  const [first, last] = [piece[0], piece[piece.length - 1]];
  const parts = [first.trackTitle ?? "No track"];
  if (first.frames && last.frames) parts.push(`frames ${first.frames[0]} to ${last.frames[1]}`);
  if (first.seconds && last.seconds) {
    parts.push(`${clock(first.seconds[0])} to ${clock(last.seconds[1])}`);
  }
  return parts.join(", ");
}

/** @param {number} seconds */
function clock(seconds) {
  const whole = Math.round(seconds);
  return `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
}

/** At most `count`, evenly from the first to the last. @param {Photo[]} photos @param {number} count */
export function spread(photos, count) {
  if (photos.length <= count) return photos;
  const step = (photos.length - 1) / (count - 1);
  return Array.from({ length: count }, (_, at) => photos[Math.round(at * step)]);
}
