// Pictures of photos: small, large and enlarged.

import { fill, make, openDialog } from "./dom.js";
import { factsOf, statusOf } from "./words.js";

/** @import { Photo, Store } from "./types.js" */

const MOST_ENLARGED = 60;

/** @type {Set<number>} The photos for which the page shows only a file's name. */
const unpictured = new Set();

/** Nobody can vouch for a photo that has none. @param {{id: number}} photo */
export function hasPicture(photo) {
  return !unpictured.has(photo.id);
}

/**
 * The file's name stands in if no address gives a picture.
 * @param {() => string[]} addresses They are asked for again when an offline page has loaded more.
 * @param {string} name
 * @param {(isShown: boolean) => void} [onKnown] Hears whether there is a picture, once that is known.
 */
export function pictureFrom(addresses, name, onKnown) {
  const holder = make("span", { className: "picture" });
  const show = (/** @type {string[]} */ [first, ...others]) => {
    holder.classList.toggle("absent", !first);
    const rings = holder.querySelectorAll(".ring"); // They may have come before the picture.
    if (!first) {
      onKnown?.(false);
      return fill(holder, name, ...rings);
    }
    const image = make("img", { alt: name, loading: "lazy", draggable: false, src: first });
    image.onerror = () => show(others);
    // A large picture is scaled in its own shape, so that rings stay on their marks.
    image.onload = () => {
      holder.style.setProperty("--shape", String(image.naturalWidth / image.naturalHeight));
      holder.classList.toggle("landscape", image.naturalWidth > image.naturalHeight);
      onKnown?.(true);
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

/**
 * The document gets the event "pictures" whenever `hasPicture` changes its answer.
 * @param {Store} store
 * @param {{id: number, file: string}} photo
 * @param {"small" | "large"} size
 */
export function picture(store, photo, size = "small") {
  const onKnown = (/** @type {boolean} */ isShown) => {
    if (isShown === hasPicture(photo)) return;
    if (isShown) unpictured.delete(photo.id);
    else unpictured.add(photo.id);
    announceSoon();
  };
  return pictureFrom(() => store.addresses(photo.id, size), photo.file, onKnown);
}

let isAnnouncing = false;

/** A whole folder's pictures may fail at once, and one event does for them all. */
function announceSoon() {
  if (isAnnouncing) return;
  isAnnouncing = true;
  queueMicrotask(() => {
    isAnnouncing = false;
    document.dispatchEvent(new Event("pictures"));
  });
}

/** @param {Photo} photo */
export function statusBadge(photo) {
  const status = statusOf(photo);
  return make("span", { className: `status ${status}` }, status);
}

/** @param {Photo} photo */
export function sideBadge(photo) {
  return photo.side && make("span", { className: "caption flank" }, photo.side);
}

/** Small pictures that enlarge. @param {Store} store @param {Photo[]} photos */
export function strip(store, photos) {
  const tiles = photos.map((photo) => {
    const onclick = () => enlarge(store, [{ title: "", photos: [photo] }]);
    const properties = { className: "tile", title: factsOf(photo), onclick };
    return make("button", properties, picture(store, photo), sideBadge(photo), statusBadge(photo));
  });
  return make("div", { className: "strip" }, ...tiles);
}

/** A place of fixed height for a large picture. @param {HTMLElement} [shown] */
export function stage(shown) {
  return make("div", { className: "stage" }, shown);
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
