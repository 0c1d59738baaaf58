// One individual: its photos, details and sightings, its likeliest duplicates and its history.

import { agreeToJoin, chooseGroup, chooseName } from "./chooser.js";
import { detailsTable } from "./details.js";
import { button, counted, fill, make } from "./dom.js";
import { confirmable, confirmingShown, joining } from "./edits.js";
import { NameBox } from "./name_box.js";
import { picture, stage, strip } from "./pictures.js";
import { drawRings } from "./rings.js";
import { Shell } from "./shell.js";
import { factsOf, minuteOf, scoreOf, sideOf, tallyOf, titleOf } from "./words.js";

/** @import { Candidate, CatalogueStore, Edit, Entry, Group, Individual, Photo } from "./types.js" */

const FIRST_PHOTOS = 60;
const MORE_PHOTOS = 200;
const UNRANKED =
  "The model has not compared its photos yet. If photos are being added, its matches come soon.";

export class IndividualView {
  /** Called when the person merges or confirms. */
  onAct = () => {};
  #title = make("h1");
  #tally = make("p", { className: "lead" });
  #caution = make("p", { className: "caution", hidden: true });
  #details = make("section", { className: "card", id: "details", hidden: true });
  #photos = make("section", { className: "card", id: "photos" });
  #sightings = make("section", { className: "card", id: "sightings" });
  #duplicates = make("section", { id: "duplicates" });
  #history = make("section", { className: "card", id: "history" });
  #confirm = button("", () => this.#group && this.#send(confirmingShown(this.#group)), "confirm");
  #count = FIRST_PHOTOS;
  /** @type {Group | null} As it is shown. */
  #group = null;
  #shownJson = "";

  /** @param {CatalogueStore} store @param {Shell} shell @param {string} id */
  constructor(store, shell, id) {
    this.store = store;
    this.shell = shell;
    this.id = id;
    this.nameBox = new NameBox((edit) => shell.send(edit));
    const name = !store.isOffline && this.nameBox.element;
    const head = make("div", { className: "row heading" }, this.#title, name);
    const facts = make(
      "div",
      { className: "cards" },
      this.#details,
      this.#sightings,
      this.#history,
    );
    const parts = [head, this.#tally, this.#caution, this.#photos, facts, this.#duplicates];
    this.element = make("div", {}, ...parts);
    document.addEventListener("pictures", () => this.#showConfirm());
  }

  async draw() {
    const individual = await this.store.individual(this.id, this.#count);
    // A page that waits for its duplicates is drawn again and again, and must not flicker.
    const json = JSON.stringify(individual);
    if (json !== this.#shownJson) this.#show(individual);
    this.#shownJson = json;
    await this.#drawDuplicates(individual);
  }

  /** @param {Individual} individual */
  #show({ group, dated, described, caution, history }) {
    this.#group = group;
    this.#photos.dataset.group = group.id;
    this.#title.textContent = titleOf(group);
    const tally = group.size ? tallyOf(group) : "It has no photos now.";
    this.#tally.textContent = group.name ? `Group ${group.number} · ${tally}` : tally;
    this.nameBox.show(group);
    this.nameBox.element.hidden = this.#photos.hidden = !group.size;
    Object.assign(this.#caution, { hidden: !caution, textContent: caution });
    this.#showPhotos(group);
    this.#details.hidden = !described.some((photo) => photo.details);
    fill(this.#details, make("h2", {}, "From your list"), detailsTable(described));
    fill(this.#sightings, make("h2", {}, "Sightings"), ...sightings(dated));
    fill(this.#history, make("h2", {}, "History"), historyList(this.store, history));
  }

  /** @param {Individual} individual */
  async #drawDuplicates({ group, canBeCompared }) {
    const heading = make("h2", {}, "Likeliest duplicates");
    if (!this.#duplicates.firstChild) fill(this.#duplicates, heading, soft("Comparing…"));
    const candidates = await this.store.duplicates(group.id);
    const cards = candidates.map((candidate) => this.#duplicate(group, candidate));
    const isUnranked = !cards.length && Boolean(canBeCompared);
    this.shell.isExpecting = isUnranked;
    const none =
      !cards.length && soft(isUnranked ? UNRANKED : "There is nothing to compare it with.");
    fill(this.#duplicates, heading, none, make("div", { className: "cards" }, ...cards));
  }

  /** @param {Edit} edit */
  #send(edit) {
    this.onAct();
    this.shell.send(edit);
  }

  /** Looks cannot find an individual's other side, so a person picks it. @param {Group} own */
  async #joinAnotherSide(own) {
    const other = await chooseGroup(this.store, `Another side of ${titleOf(own)}`, [], own.id);
    if (!other) return;
    const groups = [own, other];
    const keeper = own.name && other.name ? await chooseName(groups) : own;
    if (keeper) this.#merge(keeper === own ? groups : [other, own]);
  }

  /** @param {Group[]} groups */
  async #merge(groups) {
    if (await agreeToJoin(this.store, groups, [])) this.#send(joining(groups, [], []));
  }

  /** @param {Group} group */
  #showPhotos(group) {
    const unfold = () => {
      this.#count += MORE_PHOTOS;
      this.shell.redraw();
    };
    const hidden = group.size - group.photos.length;
    const href = `catalogue#${new URLSearchParams({ search: `Group ${group.number}` })}`;
    const link = make("a", { className: "button quiet last", href }, "Edit in the catalogue");
    const tools = [
      this.#confirm,
      group.sides.length > 0 && button("Join another side…", () => this.#joinAnotherSide(group)),
      hidden > 0 && button(`Show more (${hidden})`, unfold, "quiet"),
      !this.store.isOffline && link,
    ];
    const footer = make("footer", { className: "row" }, ...tools);
    fill(this.#photos, strip(this.store, group.photos), footer);
    this.#showConfirm();
  }

  #showConfirm() {
    const open = this.#group ? confirmable(this.#group).length : 0;
    this.#confirm.hidden = !open;
    this.#confirm.textContent = `Confirm ${open} shown`;
  }

  /** @param {Group} own @param {Candidate} candidate */
  #duplicate(own, candidate) {
    const { store } = this;
    const other = candidate.group;
    const pair = [candidate.query ?? own.photos[0], other.photos[0]];
    const pictures = pair.map((photo) => picture(store, photo, "large"));
    drawRings(pictures, store.rings(pair[0].id, pair[1].id));
    const sides = [own, other].map((group, side) => {
      const words = titleOf(group) + sideOf(pair[side]);
      const caption = make("figcaption", { title: factsOf(pair[side]) }, words);
      return make("figure", {}, stage(pictures[side]), caption);
    });
    const merging = (/** @type {string} */ words, /** @type {Group[]} */ groups) =>
      button(words, () => this.#merge(groups));
    const merges =
      own.name && other.name
        ? [
            merging(`Merge as ${own.name}`, [own, other]),
            merging(`Merge as ${other.name}`, [other, own]),
          ]
        : [merging(`Merge with ${titleOf(other)}`, [own, other])];
    const href = `individual?id=${encodeURIComponent(other.id)}`;
    const title = store.isOffline ? titleOf(other) : make("a", { href }, titleOf(other));
    return make(
      "article",
      { className: "card duplicate" },
      make("h3", {}, title),
      soft(`${scoreOf(candidate)} · ${tallyOf(other)}`),
      make("div", { className: "pair" }, ...sides),
      strip(store, other.photos.slice(1)),
      make("footer", { className: "row" }, ...merges),
    );
  }
}

/** @param {string} words */
function soft(words) {
  return make("p", { className: "soft" }, words);
}

/** A line through time with a dot for each day, and the days as a table. @param {Photo[]} dated */
function sightings(dated) {
  if (!dated.length) return [soft("Its photos have no dates.")];
  const byDay = Map.groupBy(dated, (photo) => photo.day ?? photo.time?.slice(0, 10) ?? "");
  const days = [...byDay].sort(([a], [b]) => a.localeCompare(b));
  const [first, last] = [days[0][0], days[days.length - 1][0]];
  const length = Date.parse(last) - Date.parse(first);
  const dots = days.map(([day, photos]) => {
    const className = photos.some((photo) => photo.decided) ? "confirmed" : "";
    const dot = make("i", { className, title: `${day}: ${counted(photos.length, "photo")}` });
    dot.style.left = `${length ? (100 * (Date.parse(day) - Date.parse(first))) / length : 50}%`;
    return dot;
  });
  const rows = days.map(([day, photos]) => {
    const cameras = new Set(photos.flatMap((photo) => photo.camera ?? []));
    const confirmed = photos.filter((photo) => photo.decided).length;
    const cells = [day, photos.length, confirmed, [...cameras].join(", ")];
    return make("tr", {}, ...cells.map((cell) => make("td", {}, String(cell))));
  });
  const headings = ["Day", "Photos", "Confirmed", "Cameras"].map((name) => make("th", {}, name));
  return [
    make("div", { className: "timeline", ariaHidden: "true" }, ...dots),
    make("div", { className: "ends soft" }, make("span", {}, first), make("span", {}, last)),
    make("table", {}, make("tr", {}, ...headings), ...rows),
  ];
}

/** @param {CatalogueStore} store @param {Entry[]} history */
function historyList(store, history) {
  if (!history.length) return soft("Nobody has decided anything about it yet.");
  const items = history.toReversed().map(({ words, by, time, source, lapsed, photos }) => {
    const notes = [lapsed, minuteOf(time), by, source && `from ${source}`].filter(Boolean);
    const what = make(lapsed ? "s" : "span", {}, words[0].toUpperCase() + words.slice(1));
    const files = photos.map((photo) => photo.file).join(", ");
    const pictures = photos.map((photo) => picture(store, photo));
    const few = photos.length > 0 && make("div", { className: "few", title: files }, ...pictures);
    const file = photos.length === 1 && !words.includes(files) && ` (${files})`;
    return make("li", {}, what, file, few, soft(notes.join(" · ")));
  });
  return make("ol", { className: "history" }, ...items);
}

/** @param {CatalogueStore} store */
export function startIndividualPage(store) {
  const shell = new Shell(store);
  const id = new URLSearchParams(location.search).get("id") ?? "";
  const view = new IndividualView(store, shell, id);
  document.querySelector("main")?.append(view.element);
  shell.start(() => view.draw());
}
