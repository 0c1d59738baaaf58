// How pieces of tracks, and the steps between them, are put into words.

import { counted } from "./dom.js";
import { cameraOf } from "./pieces.js";
import { framesOf, minuteOf } from "./words.js";

/** @import { PlacedPiece } from "./pieces.js" */

/** @param {PlacedPiece} piece */
export function titleOfPiece({ track, frames }) {
  const parts = [track.camera && `camera ${track.camera}`, track.clip && `clip ${track.clip}`];
  parts.push(`track ${track.name}`, frames ? framesOf(frames) : "");
  const title = parts.filter(Boolean).join(" · ");
  return title[0].toUpperCase() + title.slice(1);
}

/** On the shared clock, or else from its clip's start. @param {PlacedPiece} piece */
export function timeOfPiece({ track, moments, seconds, time }) {
  if (moments) {
    const [start, end] = moments.map((moment) => dateAndTime(moment + track.zone));
    return `${start.join(" ")} to ${start[0] === end[0] ? end[1] : end.join(" ")}`;
  }
  return seconds ? `${seconds.map(clock).join(" to ")} in its clip` : minuteOf(time);
}

/** To a tenth of a second, since a piece may be that short. @param {number} moment */
function dateAndTime(moment) {
  return new Date(Math.round(moment * 10) * 100).toISOString().slice(0, 21).split("T");
}

/** @param {number} seconds */
function clock(seconds) {
  const whole = Math.floor(seconds);
  return `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
}

/** Where a link leads, and how long it takes. @param {PlacedPiece} before @param {PlacedPiece} after */
export function stepBetween(before, after) {
  const [from, to] = [before, after].map(cameraOf);
  const move =
    from && to && from !== to && `from ${before.track.camera ? "camera" : "clip"} ${from} to ${to}`;
  return [move, waitBetween(before, after)].filter(Boolean).join(", ");
}

/** Empty if the two have no clock in common. @param {PlacedPiece} before @param {PlacedPiece} after */
function waitBetween(before, after) {
  if (before.moments && after.moments) {
    const seconds = after.moments[0] - before.moments[1];
    return seconds > 0 ? `${duration(seconds)} later` : "seen at the same time";
  }
  if (before.track.clip !== after.track.clip || !before.frames || !after.frames) return "";
  const frames = after.frames[0] - before.frames[1];
  return frames > 0 ? `${counted(frames, "frame")} later` : "in the same stretch of frames";
}

/** @param {number} seconds */
function duration(seconds) {
  if (seconds < 120) return `${Number(seconds.toPrecision(seconds < 1 ? 1 : 3))} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return `${Math.round(seconds / 3600).toLocaleString("en")} h`;
}
