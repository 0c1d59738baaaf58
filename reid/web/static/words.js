// How photos, groups and matches are put into words.

import { counted } from "./dom.js";

/** @import { Candidate, Group, Photo, State } from "./types.js" */

const MOST_COUNTED = 10_000; // As in views.py.

/** @param {number} count One that the server may have stopped counting. */
export function capped(count) {
  return count.toLocaleString("en") + (count === MOST_COUNTED ? "+" : "");
}

/** @param {{name: string, number: number}} group */
export function titleOf(group) {
  return group.number < 0 ? "In no group" : group.name || `Group ${group.number}`;
}

/** Whether it came after the first folder, and nobody has looked at it yet. @param {Photo} photo */
export function isWaiting(photo) {
  return photo.batch > 0 && !photo.decided;
}

/** @param {Photo} photo */
export function statusOf(photo) {
  if (isWaiting(photo)) return "waiting";
  if (photo.group === null) return "unplaced";
  return photo.decided ? "confirmed" : "proposed";
}

/** @param {Group} group */
export function tallyOf(group) {
  if (group.number < 0) return `${capped(group.size)} photo${group.size === 1 ? "" : "s"}`;
  const parts = [counted(group.size, "photo")];
  if (group.confirmed === group.size) parts.push("all confirmed");
  else parts.push(group.confirmed ? `${group.confirmed} confirmed` : "proposed");
  if (group.waiting) parts.push(`${group.waiting} waiting`);
  if (group.sides.length === 1) parts.push(`side: ${group.sides[0]} only`);
  if (group.sides.length > 1) parts.push(`sides: ${group.sides.join(", ")}`);
  return parts.join(" · ");
}

/** @param {State} state */
export function totalsOf({ groups, fewest, photos, confirmed, waiting }) {
  const joined = ` (perhaps only ${fewest.toLocaleString("en")} once their sides are joined)`;
  const parts = [
    counted(groups, "group") + (fewest < groups ? joined : ""),
    counted(photos, "photo"),
  ];
  parts.push(`${confirmed.toLocaleString("en")} confirmed`);
  if (waiting) parts.push(`${waiting.toLocaleString("en")} waiting`);
  return parts.join(" · ");
}

/** @param {string} time As in 2024-05-17T06:30:00. */
export function minuteOf(time) {
  return time.slice(0, 16).replace("T", " ");
}

/** @param {number[]} frames The first and the last. */
export function framesOf([first, last]) {
  return first === last ? `frame ${first}` : `frames ${first} to ${last}`;
}

/** The side that it shows, to follow its group's title. @param {Photo} photo */
export function sideOf(photo) {
  return photo.side ? ` (${photo.side})` : "";
}

/** Its file's name, and all else that is known of it. @param {Photo} photo */
export function factsOf(photo) {
  const facts = [photo.file, photo.time && minuteOf(photo.time), photo.trackTitle ?? photo.camera];
  facts.push(photo.frames && framesOf(photo.frames));
  facts.push(photo.identity && `listed as ${photo.identity}`, photo.side && `side: ${photo.side}`);
  const details = (photo.details ?? []).map(([name, value]) => `${name}: ${value}`);
  return [...facts, ...details].filter(Boolean).join(" · ");
}

/**
 * It never says "0 shared marks", since a file that is gone or damaged gives none either.
 * @param {Candidate} candidate
 */
export function scoreOf(candidate) {
  const parts = [`likeness ${candidate.similarity.toFixed(2)}`];
  if (candidate.marks) parts.push(counted(candidate.marks, "shared mark"));
  if (candidate.apart) parts.push("told apart before");
  if (candidate.beside) parts.push("seen side by side in one photo");
  return parts.join(" · ");
}

/** Without capitals and accents. @param {string} text */
export function plain(text) {
  return text.toLowerCase().normalize("NFD").replace(/\p{M}/gu, "");
}
