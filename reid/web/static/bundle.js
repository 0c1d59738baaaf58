// What an offline page carries in itself: its data, and pictures that arrive while it loads.

import { byId } from "./dom.js";
import { retryPictures } from "./pictures.js";

/** @import { Rings } from "./types.js" */

const LOOK_MS = 100; // How often a page that is still loading looks for more pictures.

export function bundledData() {
  return JSON.parse(byId("data").textContent ?? "");
}

/**
 * The part of a store that both offline pages share.
 * @param {{originals: Record<number, string>, rings: Record<string, Rings>}} data
 */
export function bundledStore({ originals, rings }) {
  /** @type {Record<number, string>} */
  const jpegs = {};

  function takePictures() {
    const isLoading = document.readyState === "loading";
    // The last lot may be only half read, until something follows it.
    const lots = [...document.querySelectorAll("script.pictures")];
    for (const lot of lots.filter((one) => one.nextSibling || !isLoading)) {
      Object.assign(jpegs, JSON.parse(lot.textContent ?? ""));
      lot.remove();
    }
    if (lots.length) retryPictures();
    if (isLoading) setTimeout(takePictures, LOOK_MS);
  }
  takePictures();
  document.addEventListener("DOMContentLoaded", takePictures);

  return {
    isOffline: true,
    /** @param {() => void} look */
    watch: (look) => addEventListener("storage", look),
    /** @param {number} photo @param {"small" | "large"} size */
    addresses(photo, size) {
      const own = jpegs[photo] && `data:image/jpeg;base64,${jpegs[photo]}`;
      return own ? [size === "large" ? originals[photo] : "", own].filter(Boolean) : [];
    },
    /** @param {number} a @param {number} b */
    rings: async (a, b) => rings[`${a} ${b}`] ?? [],
  };
}
