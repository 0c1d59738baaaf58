// The Catalogue page, in the app and offline: all groups, to search, select and edit.

import { agreeToJoin, chooseGroup, chooseName } from "./chooser.js";
import { arrange, button, byId, counted, make, openDialog, place } from "./dom.js";
import { confirming, joining, parting, splitting, ungrouping } from "./edits.js";
import { IndividualView } from "./individual.js";
import { complain } from "./notice.js";
import { showOverview } from "./overview.js";
import { enlarge } from "./pictures.js";
import { Pieces } from "./pieces.js";
import { Section } from "./section.js";
import { Selection } from "./selection.js";
import { Shell } from "./shell.js";
import { titleOf, totalsOf } from "./words.js";

/** @import { Cause } from "./shell.js" */
/** @import { Parting } from "./timeline.js" */
/** @import { CatalogueStore, Edit, Group, Photo, Query } from "./types.js" */

// These numbers were chosen by hand.
const FIRST_GROUPS = 20;
const MORE_GROUPS = 50;
const MORE_PHOTOS = 200;

export class CataloguePage {
  selection = new Selection();
  pieces = new Pieces({ tracks: {}, pieces: [], apart: [] });
  /** @type {number | undefined} The revision that the overview is of. */
  #overviewAt;
  #search = byId("search", HTMLInputElement);
  #order = byId("order", HTMLSelectElement);
  #filter = byId("filter", HTMLSelectElement);
  #count = FIRST_GROUPS;
  /** @type {Map<string, number>} */
  #unfolded = new Map();
  /** @type {Map<string, Section>} */
  #sections = new Map();
  /** @type {string | null} The group that was named or confirmed just now. */
  #own = null;
  /** @type {IndividualView | null} The offline page shows one in a window. */
  #details = null;

  /** @param {CatalogueStore} store */
  constructor(store) {
    this.store = store;
    this.shell = new Shell(store);
  }

  start() {
    const kept = place.read();
    this.#search.value = kept.get("search") ?? "";
    for (const select of [this.#order, this.#filter]) {
      select.value = kept.get(select.id) ?? "";
      select.selectedIndex = Math.max(0, select.selectedIndex);
    }
    this.#search.oninput = this.#order.onchange = this.#filter.onchange = () => this.#find();
    this.#search.onkeydown = (event) => {
      // The keys that press buttons work only outside the box, and a phone's keyboard closes.
      if (event.key === "Enter" && !event.isComposing) this.#search.blur();
    };
    document.addEventListener("pictures", () => {
      for (const section of this.#sections.values()) section.showConfirm();
    });
    byId("further").onclick = () => {
      this.#count += MORE_GROUPS;
      this.shell.redraw();
    };
    new IntersectionObserver((changes) => {
      if (changes.at(-1)?.isIntersecting && this.#isOverviewOutdated) this.shell.redraw();
    }).observe(byId("overview"));
    this.#wireActions();
    this.shell.start((cause) => this.#draw(cause));
  }

  /** @param {string} search */
  find = (search) => {
    this.#search.value = search;
    this.#filter.value = "all";
    this.#find();
    this.#search.scrollIntoView();
  };

  redraw = () => this.shell.redraw();

  #find() {
    const [search, order, filter] = [this.#search.value, this.#order.value, this.#filter.value];
    place.write({ search, order, filter });
    this.#count = FIRST_GROUPS;
    this.shell.redraw();
  }

  /** @returns {Group[]} */
  get #shown() {
    return [...this.#sections.values()].map((section) => section.group);
  }

  /** @param {Cause} cause */
  async #draw(cause) {
    /** @type {Query} */
    const query = {
      search: this.#search.value,
      order: this.#order.value,
      filter: this.#filter.value,
      count: this.#count,
      unfolded: this.#unfolded,
    };
    const { groups, more, tracking } = await this.store.groups(query);
    await this.#showOverview();
    this.pieces = new Pieces(tracking);
    const sections = groups.map((group) => {
      const section = this.#sections.get(group.id) ?? new Section(this, group);
      section.show(group);
      return section;
    });
    this.#sections = new Map(sections.map((section) => [section.group.id, section]));
    const elements = sections.map((section) => section.element);
    arrange(byId("groups"), elements);
    byId("further").hidden = !more;
    byId("totals").textContent = this.shell.state ? totalsOf(this.shell.state) : "";
    const isNarrowed = query.search.trim() || query.filter !== "all";
    byId("nothing").hidden = groups.length > 0;
    byId("nothing").textContent = isNarrowed ? "Nothing matches." : "There are no groups yet.";

    const dropped = this.selection.keepTo(this.#shown, this.#own);
    const reason = cause === "view" ? "no longer shown" : "changed in the meantime";
    if (dropped) complain(`Taken out of the selection: ${dropped}, ${reason}.`);
    this.#own = null;
    this.showSelection();
    await this.#details?.draw();
  }

  get #isOverviewOutdated() {
    return this.shell.state?.revision !== this.#overviewAt;
  }

  /** It counts all the footage, so once it is scrolled away it waits until it is looked at again. */
  async #showOverview() {
    const isScrolledAway = byId("overview").getBoundingClientRect().bottom < 0;
    if (!this.#isOverviewOutdated || isScrolledAway) return;
    const { state } = this.shell;
    showOverview(new Pieces(await this.store.tracking()), Boolean(state?.undo));
    this.#overviewAt = state?.revision;
  }

  /** The cut just before the one selected photo, if there can be one. */
  get #cut() {
    const [photo] = this.selection.photos.values();
    if (!photo || this.selection.size > 1) return undefined;
    return this.#sections.get(photo.group ?? "")?.timeline?.cutAt(photo);
  }

  #showCut() {
    const cut = this.#cut;
    byId("cut").hidden = !this.pieces.haveFrames;
    byId("cut", HTMLButtonElement).disabled = !cut;
    Object.assign(byId("cutting"), { hidden: !cut, textContent: cut?.prospect ?? "" });
    for (const section of this.#sections.values()) section.timeline?.mark(cut);
  }

  showSelection = () => {
    const { groups, photos, size, words } = this.selection;
    for (const section of this.#sections.values()) section.showSelection();
    byId("actions").hidden = !size;
    const shown = new Set(this.#shown.flatMap((group) => group.photos.map((photo) => photo.id)));
    const unseen = [...photos.keys()].filter((id) => !shown.has(id)).length;
    const caution = unseen ? `, with ${counted(unseen, "photo")} not shown` : "";
    byId("selected").textContent = `${words} selected${caution}`;
    this.#showCut();
    const placed = [...photos.values()].filter((photo) => photo.group !== null);
    const isOffered = {
      confirm: !groups.size && this.#groupOfSelectedPhotos(),
      merge: groups.size > 0 && size > 1,
      split: !groups.size,
      ungroup: !groups.size && (placed.length || [...photos.values()].some((one) => !one.decided)),
    };
    for (const [id, offered] of Object.entries(isOffered)) {
      byId(id, HTMLButtonElement).disabled = !offered;
    }
  };

  /** The one group that all selected photos are in, if there is one. */
  #groupOfSelectedPhotos() {
    const ids = new Set([...this.selection.photos.values()].map((photo) => photo.group));
    return ids.size === 1 ? this.#sections.get([...ids][0] ?? "")?.group : undefined;
  }

  /** @param {Edit} edit */
  sendOwn = (edit) =>
    this.shell.send(edit, () => {
      this.#own = edit.group;
    });

  /** @param {Group} group */
  unfold = (group) => {
    this.#unfolded.set(group.id, group.photos.length + MORE_PHOTOS);
    this.shell.redraw();
  };

  /** @param {Group} group */
  details = (group) => {
    const words = "Details and matches";
    if (this.store.isOffline) return button(words, () => this.#openDetails(group), "quiet last");
    const href = `individual?id=${encodeURIComponent(group.id)}`;
    return make("a", { className: "button quiet last", href }, words);
  };

  /** @param {Group} group */
  #openDetails(group) {
    const view = new IndividualView(this.store, this.shell, group.id);
    const dialog = openDialog("Details and matches", view.element);
    view.onAct = () => dialog.close(); // The notice is behind it.
    dialog.addEventListener("close", () => {
      this.#details = null;
    });
    this.#details = view;
    this.shell.redraw();
  }

  #wireActions() {
    const { selection } = this;
    byId("merge").onclick = () => this.#join([], selection.drops);
    byId("split").onclick = () => this.#act((_, photos, shown) => splitting(photos, shown));
    byId("ungroup").onclick = () => this.#act((_, photos, shown) => ungrouping(photos, shown));
    byId("cut").onclick = () => this.#cut && this.part(this.#cut);
    byId("confirm").onclick = () => {
      const group = this.#groupOfSelectedPhotos();
      if (group) this.#act((_, photos) => confirming(group, photos));
    };
    byId("move").onclick = async () => {
      const drops = selection.drops;
      const title = `Put ${selection.words} with…`;
      const target = await chooseGroup(this.store, title, [...selection.groups.keys()]);
      if (target) this.#join([target], drops);
    };
    byId("enlarge").onclick = () => {
      const sets = [...selection.groups.values()].map((one) => ({ ...one, title: titleOf(one) }));
      enlarge(this.store, [...sets, { title: "", photos: [...selection.photos.values()] }]);
    };
    byId("clear").onclick = () => {
      selection.clear();
      this.showSelection();
    };
  }

  /**
   * Cut a track, or undo a link. As in `#act`, the edit is made when its turn comes.
   * @param {Parting} asked
   */
  part = ({ group: seen, leaving, founders, border, deed }) => {
    this.shell.attempt(async () => {
      const group = this.#sections.get(seen.id)?.group;
      const photos = group?.members?.filter((photo) => leaving.has(photo.id)) ?? [];
      if (group?.size !== seen.size || photos.length < leaving.size) {
        throw new Error(`${titleOf(seen)} has changed in the meantime. Look at it again.`);
      }
      const edit = parting(group, photos, founders, border);
      await this.store.submit(edit);
      this.selection.clear();
      const { group: founded } = await this.store.individual(edit.group ?? "", 1);
      return `Done: ${deed} to ${titleOf(founded)}, which is new.`;
    });
  };

  /**
   * Join all that is selected. If that would drop a name, the person chooses which one stays.
   * @param {Group[]} others Groups that join it without being selected.
   * @param {number} drops As for `#act`.
   */
  #join(others, drops) {
    this.#act(async (selected, photos, shown) => {
      const groups = [...others, ...selected];
      if (!(await agreeToJoin(this.store, groups, photos))) return null;
      const named = groups.filter((group) => group.name);
      if (named.length < 2) return joining(groups, photos, shown);
      const keeper = await chooseName(named);
      const rest = groups.filter((group) => group !== keeper);
      return keeper && joining([keeper, ...rest], photos, shown);
    }, drops);
  }

  /**
   * The edit is made when its turn comes, since a name that was just typed may go before it.
   * @param {(groups: Group[], photos: Photo[], shown: Photo[]) => Edit | Promise<Edit | null>} makeEdit
   * @param {number} drops What `selection.drops` was when the person chose to act.
   */
  #act(makeEdit, drops = this.selection.drops) {
    const { selection } = this;
    const [groupIds, photoIds] = [[...selection.groups.keys()], [...selection.photos.keys()]];
    this.shell.attempt(async () => {
      const groups = groupIds.flatMap((id) => selection.groups.get(id) ?? []);
      const photos = photoIds.flatMap((id) => selection.photos.get(id) ?? []);
      const isWhole = groups.length + photos.length === groupIds.length + photoIds.length;
      if (selection.drops !== drops || !isWhole) {
        throw new Error("The selection has changed in the meantime. Look at it again.");
      }
      const shown = this.#shown.flatMap((group) => group.photos);
      const edit = await makeEdit(groups, photos, shown);
      if (!edit) return "Nothing was changed.";
      const words = await this.store.submit(edit);
      selection.clear();
      return `Done: ${words}.`;
    });
  }
}
