// One piece on a timeline: what it is, its cuts, and some of its pictures in the order of time.

import { arrange, button, counted, fill, make } from "./dom.js";
import { timeOfPiece, titleOfPiece } from "./piece_words.js";

/** @import { Cut, Maker, PlacedPiece } from "./pieces.js" */
/** @import { Page } from "./section.js" */
/** @import { Photo } from "./types.js" */

const PICTURES_OF_A_PIECE = 8; // As in pieces.py. They fill a row on a laptop.
const MAKERS = { person: "a person", model: "the model", both: "the model, and confirmed" };

export class PieceStrip {
  #head = make("div");
  #strip = make("div", { className: "strip" });
  #foot = make("div");
  element = make("div", { className: "piece" }, this.#head, this.#strip, this.#foot);
  #select = button("", () => this.#toggle(), "quiet last select");
  /** @type {Photo[]} */
  #photos = [];
  /** @type {Set<number>} */
  #shown = new Set();
  /** @type {Set<number>} The photos that the person has asked to see. */
  #opened = new Set();
  /** @type {Map<HTMLElement, Photo[]>} Each tile, and each button that stands for hidden photos. */
  #parts = new Map();

  /** @param {Page} page */
  constructor(page) {
    this.page = page;
  }

  /**
   * @param {Photo[]} photos All its own.
   * @param {Photo[]} found Those of them that a search has singled out.
   * @returns {Photo[]} Those that it will show.
   */
  choose(photos, found) {
    const wanted = new Set([...spread(photos), ...spread(found)]);
    const shown = photos.filter((photo) => wanted.has(photo) || this.#opened.has(photo.id));
    this.#photos = photos;
    this.#shown = new Set(shown.map((photo) => photo.id));
    this.element.classList.toggle("found", found.length > 0);
    return shown;
  }

  /**
   * @param {PlacedPiece | null} piece None for an individual's photos that have no track.
   * @param {Map<number, HTMLElement>} tiles
   * @param {HTMLElement | null} extent
   */
  show(piece, tiles, extent) {
    const title = make("h3", {}, piece ? titleOfPiece(piece) : "No track");
    const time = piece && make("span", { className: "soft time" }, timeOfPiece(piece));
    this.#select.textContent = `Select its ${counted(this.#photos.length, "photo")}`;
    const row = make("div", { className: "row" }, title, time, this.#select);
    const { cutBefore, cutAfter } = piece ?? {};
    fill(this.#head, row, extent, piece && cutBefore && this.#cut(piece, cutBefore, "Before"));
    fill(this.#foot, piece && cutAfter && this.#cut(piece, cutAfter, "After"));

    this.#parts = new Map();
    /** @type {Photo[]} */
    let hidden = []; // The last photo is always shown, so none is left over.
    for (const photo of this.#photos) {
      const tile = this.#shown.has(photo.id) && tiles.get(photo.id);
      if (!tile) {
        hidden.push(photo);
        continue;
      }
      if (hidden.length) this.#parts.set(this.#gap(hidden), hidden);
      this.#parts.set(tile, [photo]);
      hidden = [];
    }
    arrange(this.#strip, [...this.#parts.keys()]);
  }

  /** @param {Photo} photo */
  shows(photo) {
    return this.#shown.has(photo.id);
  }

  showSelection() {
    const isSelected = (/** @type {Photo} */ photo) => this.page.selection.photos.has(photo.id);
    this.#select.ariaPressed = String(this.#photos.every(isSelected));
    for (const [part, photos] of this.#parts) {
      part.classList.toggle("selected", photos.some(isSelected));
    }
  }

  /** @param {Set<number>} leaving */
  mark(leaving) {
    const isWhole = leaving.has(this.#photos[0].id);
    this.element.classList.toggle("leaving", isWhole);
    for (const [part, [photo]] of this.#parts) {
      part.classList.toggle("leaving", !isWhole && leaving.has(photo.id));
    }
  }

  #toggle() {
    const { photos } = this.page.selection;
    const wasSelected = this.#photos.every((photo) => photos.has(photo.id));
    for (const photo of this.#photos) {
      if (wasSelected) photos.delete(photo.id);
      else photos.set(photo.id, photo);
    }
    this.page.showSelection();
  }

  /** It shows some of the hidden photos, so a few presses reach any frame. @param {Photo[]} hidden */
  #gap(hidden) {
    const open = async () => {
      for (const photo of spread(hidden)) this.#opened.add(photo.id);
      await this.page.redraw();
      const [first] = [...this.#parts].find(([, [photo]]) => photo.id === hidden[0].id) ?? [];
      first?.focus();
    };
    const gap = button(`+${hidden.length}`, open, "gap");
    gap.title = gap.ariaLabel = `Show more of the ${counted(hidden.length, "picture")} in between`;
    return gap;
  }

  /** @param {PlacedPiece} piece @param {Cut} cut @param {"Before" | "After"} side */
  #cut(piece, { other, maker }, side) {
    const where = other.group ? `Group ${other.number}` : "no group";
    const words = `${piece.frames ? `${side} this, the` : "Some of the"} track is in ${where}.`;
    const both = () => this.page.find(`Group ${piece.number}, Group ${other.number}`);
    return make(
      "div",
      { className: "cut row" },
      makerBadge("Cut", maker),
      make("span", { className: "soft" }, words),
      other.group !== null && button("Show both", both, "quiet"),
    );
  }
}

/** @param {"Cut" | "Linked"} deed @param {Maker} maker */
export function makerBadge(deed, maker) {
  const className = maker === "model" ? "maker" : "maker person";
  return make("span", { className }, `${deed} by ${MAKERS[maker]}`);
}

/** A few, evenly from the first to the last. @param {Photo[]} photos */
function spread(photos) {
  if (photos.length <= PICTURES_OF_A_PIECE) return photos;
  const place = (/** @type {number} */ rank) =>
    Math.floor((rank * (photos.length - 1)) / (PICTURES_OF_A_PIECE - 1));
  return Array.from({ length: PICTURES_OF_A_PIECE }, (_, rank) => photos[place(rank)]);
}
