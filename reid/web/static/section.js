// One group on the Catalogue page. It is updated in place, so that clicks and focus are not lost.

import { arrange, button, counted, fill, make } from "./dom.js";
import { confirmable, confirmingShown } from "./edits.js";
import { NameBox } from "./name_box.js";
import { enlarge, picture, sideBadge, statusBadge } from "./pictures.js";
import { piecesOf, spread } from "./pieces.js";
import { capped, factsOf, tallyOf } from "./words.js";

/** @import { Piece } from "./pieces.js" */
/** @import { Selection } from "./selection.js" */
/** @import { Edit, Group, Photo, Store } from "./types.js" */

/**
 * What a section needs of its page.
 * @typedef {object} Page
 * @property {Store} store
 * @property {Selection} selection
 * @property {() => void} showSelection
 * @property {(edit: Edit) => Promise<Error | null>} sendOwn Sends an edit within one group.
 * @property {(group: Group) => void} unfold
 * @property {(group: Group) => HTMLElement} details
 */

const PHOTOS_OF_A_FOLDED_PIECE = 4;

export class Section {
  element = make("section", { className: "group card" });
  #tick = make("input", { type: "checkbox", autocomplete: "off" });
  #title = make("h2");
  #tally = make("span", { className: "soft tally" });
  #rows = make("div");
  /** @type {Map<number, HTMLButtonElement>} */
  #tiles = new Map();
  /** @type {Map<string, HTMLElement>} By the title of their piece. */
  #strips = new Map();

  /** @param {Page} page @param {Group} group */
  constructor(page, group) {
    this.page = page;
    /** With just the photos that are shown. */
    this.group = group;
    this.nameBox = new NameBox(page.sendOwn);
    this.more = button("", () => page.unfold(this.group), "quiet more");
    this.confirm = button("", () => this.#confirmShown(), "confirm");
    this.#tick.onchange = () => {
      page.selection.toggleGroup(this.group);
      page.showSelection();
    };
    const all = button("Select shown", () => this.#select(this.group.photos), "quiet");
    const isGroup = group.number >= 0;
    const label = make("label", {}, isGroup && this.#tick, this.#title);
    const head = make("header", {}, label, isGroup && this.nameBox.element, this.#tally);
    const tools = [isGroup && this.confirm, all, this.more, isGroup && page.details(group)];
    fill(this.element, head, this.#rows, make("footer", { className: "row" }, ...tools));
    this.element.dataset.group = group.id;
  }

  /** @param {Group} group @param {boolean} isUnfolded */
  show(group, isUnfolded) {
    const isTracked = group.number >= 0 && group.photos.some((photo) => photo.trackTitle);
    const pieces = isTracked ? piecesOf(group.photos) : [{ title: "", photos: group.photos }];
    const most = isTracked && !isUnfolded ? PHOTOS_OF_A_FOLDED_PIECE : Number.POSITIVE_INFINITY;
    const folded = pieces.map((piece) => ({ ...piece, photos: spread(piece.photos, most) }));
    this.group = { ...group, photos: folded.flatMap((piece) => piece.photos) };

    this.#title.textContent = group.number < 0 ? "In no group" : `Group ${group.number}`;
    const isPartial = group.matching < group.size && group.number >= 0;
    this.#tally.textContent = tallyOf(group) + (isPartial ? ` · ${group.matching} found` : "");
    this.nameBox.show(this.group);
    this.#showPieces(folded, pieces);

    const hidden = group.matching - this.group.photos.length;
    this.more.hidden = !hidden;
    this.more.textContent = `Show more (${capped(hidden)})`;
    this.showConfirm();
  }

  showConfirm() {
    const open = confirmable(this.group).length;
    this.confirm.hidden = !open;
    this.confirm.textContent = `Confirm ${open} shown`;
  }

  showSelection() {
    const { groups, photos } = this.page.selection;
    this.#tick.checked = groups.has(this.group.id);
    this.element.classList.toggle("ticked", this.#tick.checked);
    for (const [id, tile] of this.#tiles) tile.ariaPressed = String(photos.has(id));
  }

  /** @param {Piece[]} shown @param {Piece[]} whole */
  #showPieces(shown, whole) {
    const photos = this.group.photos;
    this.#tiles = new Map(photos.map((photo) => [photo.id, this.#tile(photo)]));
    this.#strips = new Map(
      shown.map(({ title }) => [title, this.#strips.get(title) ?? make("div")]),
    );
    const rows = shown.flatMap((piece, at) => {
      const strip = /** @type {HTMLElement} */ (this.#strips.get(piece.title));
      strip.className = "strip";
      const tiles = piece.photos.flatMap((photo) => this.#tiles.get(photo.id) ?? []);
      arrange(strip, tiles);
      return piece.title ? [this.#headOfPiece(piece, whole[at].photos.length), strip] : [strip];
    });
    arrange(this.#rows, rows);
  }

  /** A piece can be selected only once all its photos are shown. @param {Piece} piece @param {number} size */
  #headOfPiece(piece, size) {
    const action =
      piece.photos.length < size
        ? button(`Show all ${size}`, () => this.page.unfold(this.group), "quiet")
        : button(`Select ${counted(size, "photo")}`, () => this.#select(piece.photos), "quiet");
    const isCut = this.group.cutTracks.includes(piece.photos[0].track ?? -1);
    const note = isCut && make("span", { className: "soft" }, "cut: it goes on in another group");
    return make("div", { className: "piece row" }, make("h3", {}, piece.title), note, action);
  }

  /** @param {Photo} photo */
  #tile(photo) {
    const { store, selection, showSelection } = this.page;
    let tile = this.#tiles.get(photo.id);
    if (!tile) {
      const caption = photo.frames ? `from ${photo.frames[0]}` : photo.identity;
      const label = caption && make("span", { className: "caption" }, caption);
      const parts = [picture(store, photo), label, sideBadge(photo), make("span")];
      tile = make("button", { className: "tile" }, ...parts);
      tile.dataset.photo = String(photo.id);
    }
    const badge = /** @type {HTMLElement} */ (tile.lastElementChild);
    const { className, textContent } = statusBadge(photo);
    Object.assign(badge, { className, textContent });
    tile.title = factsOf(photo);
    tile.onclick = () => {
      selection.togglePhoto(photo);
      showSelection();
    };
    tile.ondblclick = () => enlarge(store, [{ title: "", photos: [photo] }]);
    return tile;
  }

  /** @param {Photo[]} photos */
  #select(photos) {
    for (const photo of photos) this.page.selection.photos.set(photo.id, photo);
    this.page.showSelection();
  }

  #confirmShown() {
    this.page.sendOwn(confirmingShown(this.group));
  }
}
