// Rings on the marks that two pictures share. Rings of one number and colour are one mark.

import { make } from "./dom.js";

/** @typedef {{x: number, y: number, width: number, height: number}} Box Around x and y, in pixels. */

const HUE_STEP = 67; // Degrees between the colours of one ring and the next.
const DIRECTIONS = 12; // In which a number may stand from its ring.
const DISTANCES = [14, 18, 24, 32, 42, 54]; // In pixels. A number takes the least that is free.

/**
 * @param {HTMLElement[]} pictures
 * @param {Promise<import("./types.js").Rings>} found
 */
export async function drawRings(pictures, found) {
  const sides = await found.catch(() => []); // The pictures can be judged without them.
  for (const [side, marks] of sides.entries()) {
    const rings = marks.map(([x, y], at) => {
      const ring = make("i", { className: "ring" }, make("b", {}, String(at + 1)));
      Object.assign(ring.style, { left: `${x}%`, top: `${y}%` });
      ring.style.setProperty("--hue", String(at * HUE_STEP));
      return ring;
    });
    pictures[side].append(...rings);
    new ResizeObserver(() => placeNumbers(pictures[side], rings)).observe(pictures[side]);
  }
}

/**
 * Put each number near its ring, where it covers no other number or ring.
 * @param {HTMLElement} picture
 * @param {HTMLElement[]} rings
 */
function placeNumbers(picture, rings) {
  const frame = boxOf(picture);
  const taken = rings.map(boxOf);
  for (const [at, ring] of rings.entries()) {
    const number = /** @type {HTMLElement} */ (ring.firstElementChild);
    const [centre, size] = [taken[at], boxOf(number)];
    const places = placesAround(centre).map((place) => ({ ...size, ...place }));
    const isFree = (/** @type {Box} */ box) =>
      isInside(box, frame) && !taken.some((other) => overlap(box, other));
    const place = places.find(isFree) ?? places[0];
    taken.push(place);

    const [x, y] = [place.x - centre.x, place.y - centre.y];
    number.style.translate = `calc(${x}px - 50%) calc(${y}px - 50%)`;
    // The style draws a line from the ring to its number.
    ring.style.setProperty("--angle", `${Math.atan2(y, x)}rad`);
    ring.style.setProperty("--distance", `${Math.hypot(x, y)}px`);
  }
}

/** The nearest first. @param {Box} centre */
function placesAround({ x, y }) {
  const angles = Array.from({ length: DIRECTIONS }, (_, at) => (-2 * Math.PI * at) / DIRECTIONS);
  return DISTANCES.flatMap((far) =>
    angles.map((angle) => ({ x: x + far * Math.cos(angle), y: y + far * Math.sin(angle) })),
  );
}

/** @param {HTMLElement} element @returns {Box} */
function boxOf(element) {
  const { left, top, width, height } = element.getBoundingClientRect();
  return { x: left + width / 2, y: top + height / 2, width, height };
}

/** @param {Box} a @param {Box} b */
function overlap(a, b) {
  return (
    2 * Math.abs(a.x - b.x) < a.width + b.width && 2 * Math.abs(a.y - b.y) < a.height + b.height
  );
}

/** @param {Box} box @param {Box} frame */
function isInside(box, frame) {
  return (
    2 * Math.abs(box.x - frame.x) + box.width <= frame.width &&
    2 * Math.abs(box.y - frame.y) + box.height <= frame.height
  );
}
