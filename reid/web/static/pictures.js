// Pictures of photos: small, large with rings on their shared marks, and enlarged.

import { fill, make, openDialog } from "./dom.js";
import { factsOf, statusOf } from "./words.js";

/** @import { Photo, Store } from "./types.js" */

const HUE_STEP = 67; // Degrees between the colours of one ring and the next.
const MOST_ENLARGED = 60;

/**
 * The file's name stands in if no address gives a picture.
 * @param {() => string[]} addresses They are asked for again when an offline page has loaded more.
 * @param {string} name
 */
export function pictureFrom(addresses, name) {
  const holder = make("span", { className: "picture" });
  const show = (/** @type {string[]} */ [first, ...others]) => {
    holder.classList.toggle("absent", !first);
    const rings = holder.querySelectorAll(".ring"); // They may have come before the picture.
    if (!first) return fill(holder, name, ...rings);
    const image = make("img", { alt: name, loading: "lazy", draggable: false, src: first });
    image.onerror = () => show(others);
    // A large picture is scaled in its own shape, so that rings stay on their marks.
    image.onload = () => {
      holder.style.setProperty("--shape", String(image.naturalWidth / image.naturalHeight));
      holder.classList.toggle("landscape", image.naturalWidth > image.naturalHeight);
    };
    return fill(holder, image, ...rings);
  };
  holder.addEventListener("retry", () => show(addresses()));
  show(addresses());
  return holder;
}

export function retryPictures() {
  for (const holder of document.querySelectorAll(".picture.absent")) {
    holder.dispatchEvent(new Event("retry"));
  }
}

/** @param {Store} store @param {{id: number, file: string}} photo @param {"small" | "large"} size */
export function picture(store, photo, size = "small") {
  return pictureFrom(() => store.addresses(photo.id, size), photo.file);
}

/** @param {Photo} photo */
export function statusBadge(photo) {
  const status = statusOf(photo);
  return make("span", { className: `status ${status}` }, status);
}

/** Small pictures that enlarge. @param {Store} store @param {Photo[]} photos */
export function strip(store, photos) {
  const tiles = photos.map((photo) => {
    const onclick = () => enlarge(store, [{ title: "", photos: [photo] }]);
    const properties = { className: "tile", title: factsOf(photo), onclick };
    return make("button", properties, picture(store, photo), statusBadge(photo));
  });
  return make("div", { className: "strip" }, ...tiles);
}

/** A place of fixed height for a large picture. @param {HTMLElement} [shown] */
export function stage(shown) {
  return make("div", { className: "stage" }, shown);
}

/**
 * Rings of one number on two pictures are one mark.
 * @param {HTMLElement[]} pictures
 * @param {Promise<import("./types.js").Rings>} found
 */
export async function drawRings(pictures, found) {
  const rings = await found.catch(() => []); // The pictures can be judged without them.
  for (const [side, marks] of rings.entries()) {
    for (const [at, [x, y]] of marks.entries()) {
      const ring = make("i", { className: "ring" }, make("b", {}, String(at + 1)));
      Object.assign(ring.style, { left: `${x}%`, top: `${y}%` });
      ring.style.setProperty("--hue", String(at * HUE_STEP));
      pictures[side].append(ring);
    }
  }
}

/** @param {Store} store @param {{title: string, photos: Photo[]}[]} sets */
export function enlarge(store, sets) {
  const figure = (/** @type {Photo} */ photo) => {
    const caption = make("figcaption", {}, statusBadge(photo), ` ${factsOf(photo)}`);
    return make("figure", {}, picture(store, photo, "large"), caption);
  };
  const parts = sets.flatMap(({ title, photos }) => [
    title && make("h3", {}, title),
    make("div", { className: "enlarged" }, ...photos.slice(0, MOST_ENLARGED).map(figure)),
    photos.length > MOST_ENLARGED && make("p", {}, `These are the first ${MOST_ENLARGED}.`),
  ]);
  openDialog("Enlarged", ...parts);
}
