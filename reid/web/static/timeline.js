// An individual that has tracks: its pieces in the order of time, and the links between them.

import { arrange, button, counted, make } from "./dom.js";
import { foundersOf } from "./edits.js";
import { isSecondTap } from "./keys.js";
import { makerBadge, PieceStrip } from "./piece_strip.js";
import { stepBetween } from "./piece_words.js";
import { makerOfLink } from "./pieces.js";
import { framesOf } from "./words.js";

/** @import { PlacedPiece } from "./pieces.js" */
/** @import { Page } from "./section.js" */
/** @import { Group, Photo } from "./types.js" */

/**
 * A cut, or the undoing of a link: some of a timeline is to become a new individual.
 * @typedef {object} Parting
 * @property {Group} group
 * @property {Set<number>} leaving
 * @property {Set<number>} founders Those of them that it confirms.
 * @property {number[]} border The photos on its two sides.
 * @property {string} prospect What it would do, as a sentence.
 * @property {string} deed The same, as words that "to Group 8" can follow.
 */

/** @typedef {{piece: PlacedPiece | null, photos: Photo[], key: number}} Row */

// These numbers were chosen by hand.
const FIRST_PIECES = 8;
const MORE_PIECES = 25;

export class Timeline {
  element = make("div");
  /** @type {Group | null} */
  #group = null;
  /** @type {Row[]} One for each piece, and a last one for any photos that have no track. */
  #rows = [];
  /** @type {Map<number, PieceStrip>} Of the rows that are shown. A key is a row's first photo. */
  #strips = new Map();
  /** @type {Set<number>} The keys of the rows that the person has asked to see. */
  #opened = new Set();

  /** @param {Page} page */
  constructor(page) {
    this.page = page;
  }

  /** @param {Group} group @returns {Photo[]} The photos that it will show. */
  choose(group) {
    this.#group = group;
    this.#rows = rowsOf(group, this.page.pieces.byGroup.get(group.id) ?? []);
    const found = new Set(group.found?.length === group.size ? [] : group.found);
    const foundIn = (/** @type {Row} */ row) => row.photos.filter((photo) => found.has(photo.id));

    // A piece that was searched for comes with its neighbours, which show what it is linked to.
    const places = this.#rows.flatMap((row, at) => (!found.size || foundIn(row).length ? at : []));
    const reach = found.size ? [-1, 0, 1] : [0];
    const wanted = new Set(
      places.slice(0, FIRST_PIECES).flatMap((at) => reach.map((by) => at + by)),
    );
    const shown = this.#rows.filter((row, at) => wanted.has(at) || this.#opened.has(row.key));

    const stripOf = (/** @type {Row} */ row) =>
      this.#strips.get(row.key) ?? new PieceStrip(this.page);
    this.#strips = new Map(shown.map((row) => [row.key, stripOf(row)]));
    return shown.flatMap((row) => stripOf(row).choose(row.photos, foundIn(row)));
  }

  /** @param {Map<number, HTMLElement>} tiles Of the photos that `choose` gave. */
  show(tiles) {
    const extentOf = extentsOf(this.#rows.flatMap((row) => row.piece ?? []));
    /** @type {HTMLElement[]} */
    const parts = [];
    /** @type {Row[]} */
    let hidden = [];
    for (const [at, row] of this.#rows.entries()) {
      const strip = this.#strips.get(row.key);
      if (!strip) {
        hidden.push(row);
        continue;
      }
      if (hidden.length) parts.push(this.#more(hidden));
      hidden = [];
      strip.show(row.piece, tiles, row.piece && extentOf(row.piece));
      parts.push(...this.#linkTo(at), strip.element);
    }
    if (hidden.length) parts.push(this.#more(hidden));
    arrange(this.element, parts);
  }

  showSelection() {
    for (const strip of this.#strips.values()) strip.showSelection();
  }

  /** Outline what would leave. @param {Parting | undefined} parting */
  mark(parting) {
    for (const strip of this.#strips.values()) strip.mark(parting?.leaving ?? new Set());
  }

  /**
   * A cut takes the rest of its own piece. It says nothing of the later pieces, so they stay.
   * @param {Photo} photo The first that shows somebody else.
   * @returns {Parting | undefined} None for the first photo of a piece, or one without frames.
   */
  cutAt(photo) {
    const row = this.#rows.find(({ piece }) => piece?.photos.includes(photo.id));
    const at = row?.piece?.photos.indexOf(photo.id);
    if (!this.#group || !row?.piece?.frames || !photo.frames || !at) return undefined;
    const { piece } = row;
    const founders = this.#foundersOf(row.photos.slice(at), row);
    const frames = `${framesOf([photo.frames[0], row.piece.frames[1]])} of ${piece.track.title}`;
    const others = this.#rows.length > 1 ? " The other pieces stay." : "";
    return {
      group: this.#group,
      leaving: new Set(piece.photos.slice(at)),
      founders,
      border: piece.photos.slice(at - 1, at + 1),
      prospect: `“Cut here” gives ${frames} to a new individual${confirming(founders)}.${others}`,
      deed: `cut the track, and give ${frames}`,
    };
  }

  /**
   * Undoing a link breaks the timeline in two, so all the pieces from there on leave together.
   * @param {number} at The row that the link leads to.
   * @param {Group} group
   * @returns {Parting}
   */
  #unlinkAt(at, group) {
    const rows = this.#rows.slice(at).filter((row) => row.piece);
    const unseen = rows.filter((row) => !this.#strips.has(row.key)).length;
    const pieces = rows.length > 1 ? `the ${counted(rows.length, "piece")}` : "the piece";
    const caution = unseen ? ` (${unseen.toLocaleString("en")} not shown)` : "";
    const { photos } = this.#rows[at - 1];
    const leaving = rows.flatMap((row) => row.photos);
    const founders = this.#foundersOf(leaving, rows[0]);
    const where = rows.length > 1 ? " of the first" : "";
    return {
      group,
      leaving: new Set(leaving.map((photo) => photo.id)),
      founders,
      border: [photos[photos.length - 1].id, rows[0].key],
      prospect: `Gives ${pieces} below${caution} to a new individual${confirming(founders, where)}.`,
      deed: `undo the link, and give ${counted(rows.length, "piece")}`,
    };
  }

  /** @param {Photo[]} leaving @param {Row} first The row in which they begin. */
  #foundersOf(leaving, first) {
    const strip = this.#strips.get(first.key);
    const shown = leaving.filter((photo) => strip?.shows(photo));
    return new Set(foundersOf(leaving, shown).map((photo) => photo.id));
  }

  /** @param {number} at @returns {HTMLElement[]} None for the first row, or one without a track. */
  #linkTo(at) {
    const [before, after] = [this.#rows[at - 1], this.#rows[at]];
    if (!this.#group || !before?.piece || !after.piece) return [];
    const parting = this.#unlinkAt(at, this.#group);
    const undo = make("button", { type: "button", className: "unlink" }, "Undo link");
    undo.onclick = (event) => isSecondTap(event) || this.page.part(parting);
    undo.onpointerenter = undo.onfocus = () => this.mark(parting);
    undo.onpointerleave = undo.onblur = this.page.showSelection;

    const maker = makerOfLink(before.piece, after.piece, [before.photos, after.photos]);
    const step = make("span", { className: "soft step" }, stepBetween(before.piece, after.piece));
    const prospect = make("span", { className: "soft prospect" }, parting.prospect);
    const action = make("span", { className: "row last" }, undo, prospect);
    return [make("div", { className: "link row" }, makerBadge("Linked", maker), step, action)];
  }

  /** @param {Row[]} hidden */
  #more(hidden) {
    const open = () => {
      for (const row of hidden.slice(0, MORE_PIECES)) this.#opened.add(row.key);
      this.page.redraw();
    };
    return button(`Show more pieces (${hidden.length.toLocaleString("en")})`, open, "wide further");
  }
}

/** The end of a prospect. @param {Set<number>} founders */
function confirming(founders, where = "") {
  return founders.size ? `, and confirms ${counted(founders.size, "shown photo")}${where}` : "";
}

/** @param {Group} group @param {PlacedPiece[]} pieces @returns {Row[]} */
function rowsOf({ members = [] }, pieces) {
  const byId = new Map(members.map((photo) => [photo.id, photo]));
  const rows = [
    ...pieces.map((piece) => ({ piece, photos: piece.photos.flatMap((id) => byId.get(id) ?? []) })),
    { piece: null, photos: members.filter((photo) => photo.track === undefined) },
  ];
  return rows.filter((row) => row.photos.length).map((row) => ({ ...row, key: row.photos[0].id }));
}

/**
 * Makes the bars that show where each piece lies in its individual's time. There are none unless
 * all are on one clock, or in one clip.
 * @param {PlacedPiece[]} pieces
 * @returns {(piece: PlacedPiece) => HTMLElement | null}
 */
function extentsOf(pieces) {
  const haveClock = pieces.every((piece) => piece.moments);
  const haveOneClip = pieces.every(
    (piece) => piece.frames && piece.track.clip === pieces[0].track.clip,
  );
  if (pieces.length < 2 || !(haveClock || haveOneClip)) return () => null;
  const spanOf = (/** @type {PlacedPiece} */ piece) =>
    (haveClock ? piece.moments : piece.frames) ?? [];
  const [start] = spanOf(pieces[0]);
  const end = pieces.reduce((latest, piece) => Math.max(latest, spanOf(piece)[1]), start);
  return (piece) => {
    const [from, to] = spanOf(piece).map((time) => (100 * (time - start)) / (end - start));
    const bar = make("i");
    Object.assign(bar.style, { marginLeft: `${from}%`, width: `${to - from}%` });
    return make("div", { className: "extent", ariaHidden: "true" }, bar);
  };
}
