// The offline page's tracks in pieces, as pieces.py gives them.

/** @import { CatalogueData, LocalState } from "./local_state.js" */
/** @import { Photo, Piece, Tracking } from "./types.js" */

/**
 * @param {CatalogueData} data
 * @param {LocalState} state
 * @param {Iterable<Photo>} photos Only their tracks are wanted.
 * @returns {Tracking}
 */
export function trackingOf(data, state, photos) {
  const wanted = new Set([...photos].flatMap((photo) => photo.track ?? []));
  const rows = data.photos.flatMap(({ id, track, frames, seconds, time }, row) => {
    if (track === undefined || !wanted.has(track)) return [];
    const group = state.photos.get(id)?.group ?? null;
    const proposed = id in data.origins ? data.origins[id] : data.copy.photos[row].proposed;
    return { id, track, frames, seconds, time, group, proposed };
  });
  rows.sort(
    (a, b) =>
      a.track - b.track ||
      (a.frames?.[0] ?? 0) - (b.frames?.[0] ?? 0) ||
      (a.group ?? "").localeCompare(b.group ?? "") ||
      a.id - b.id,
  );

  /** @type {(typeof rows)[]} */
  const runs = [];
  for (const row of rows) {
    const run = runs.at(-1);
    if (run?.[0].track === row.track && run[0].group === row.group) run.push(row);
    else runs.push([row]);
  }
  /** @type {Piece[]} */
  const pieces = runs.map((run) => {
    const [first, last] = [run[0], run[run.length - 1]];
    return {
      track: first.track,
      group: first.group,
      number: state.numbers.get(first.group ?? "") ?? -1,
      photos: run.map((row) => row.id),
      proposed: [first.proposed, last.proposed],
      frames: first.frames && last.frames ? [first.frames[0], last.frames[1]] : null,
      seconds: first.seconds && last.seconds ? [first.seconds[0], last.seconds[1]] : null,
      time: first.time ?? "",
    };
  });
  const tracks = Object.fromEntries([...wanted].map((id) => [id, data.tracks[id]]));
  const ends = new Set(pieces.map((piece) => piece.photos.at(-1)));
  const bothWays = state.decisions.apart.flatMap((pair) => [pair, pair.toReversed()]);
  return { tracks, pieces, apart: bothWays.filter(([photo]) => ends.has(photo)) };
}
