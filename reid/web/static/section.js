// One group on the Catalogue page. It is updated in place, so that clicks and focus are not lost.

import { arrange, button, fill, make } from "./dom.js";
import { confirmable, confirmingShown } from "./edits.js";
import { NameBox } from "./name_box.js";
import { enlarge, picture, sideBadge, statusBadge } from "./pictures.js";
import { Timeline } from "./timeline.js";
import { capped, factsOf, tallyOf } from "./words.js";

/** @import { Pieces } from "./pieces.js" */
/** @import { Selection } from "./selection.js" */
/** @import { Parting } from "./timeline.js" */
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
 * @property {Pieces} pieces
 * @property {(parting: Parting) => void} part
 * @property {(search: string) => void} find
 * @property {() => Promise<void>} redraw
 */

export class Section {
  element = make("section", { className: "group card" });
  #tick = make("input", { type: "checkbox", autocomplete: "off" });
  #title = make("h2");
  #tally = make("span", { className: "soft tally" });
  #strip = make("div", { className: "strip" });
  #body = make("div");
  /** @type {Map<number, HTMLButtonElement>} */
  #tiles = new Map();
  /** @type {Timeline | null} For a group that has tracks. */
  timeline = null;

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
    fill(this.element, head, this.#body, make("footer", { className: "row" }, ...tools));
    this.element.dataset.group = group.id;
  }

  /** @param {Group} group */
  show(group) {
    this.timeline = group.members ? (this.timeline ?? new Timeline(this.page)) : null;
    const photos = this.timeline?.choose(group) ?? group.photos;
    this.group = { ...group, photos };

    this.#title.textContent = group.number < 0 ? "In no group" : `Group ${group.number}`;
    const isPartial = group.matching < group.size && group.number >= 0;
    this.#tally.textContent = tallyOf(group) + (isPartial ? ` · ${group.matching} found` : "");
    this.nameBox.show(this.group);
    this.#tiles = new Map(photos.map((photo) => [photo.id, this.#tile(photo)]));
    if (this.timeline) this.timeline.show(this.#tiles);
    else arrange(this.#strip, [...this.#tiles.values()]);
    arrange(this.#body, [this.timeline?.element ?? this.#strip]);

    const hidden = this.timeline ? 0 : group.matching - photos.length;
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
    this.timeline?.showSelection();
  }

  /** @param {Photo} photo */
  #tile(photo) {
    const { store, selection, showSelection } = this.page;
    let tile = this.#tiles.get(photo.id);
    if (!tile) {
      const caption = photo.frames ? [...new Set(photo.frames)].join("–") : photo.identity;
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
