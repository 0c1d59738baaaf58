// A window in which any individual can be found and chosen.

import { fill, make, openDialog } from "./dom.js";
import { picture } from "./pictures.js";
import { tallyOf, titleOf } from "./words.js";

/** @import { CatalogueStore, Group } from "./types.js" */

const GROUPS = 20;
const PHOTOS = 4;

/**
 * @param {CatalogueStore} store
 * @param {string} title
 * @param {string[]} without The ids of groups that are not offered.
 * @returns {Promise<Group | null>} With the photos that were shown of it.
 */
export function chooseGroup(store, title, without = []) {
  const words = "Find a name, number or file";
  const search = make("input", { type: "search", placeholder: words, ariaLabel: words });
  const list = make("div", { className: "choices" });
  const dialog = openDialog(title, search, list);
  /** @type {Group | null} */
  let chosen = null;
  let listedFor = "";

  /** @param {Group} whole */
  function choice(whole) {
    const known = whole.photos.toSorted((a, b) => Number(b.decided) - Number(a.decided));
    const group = { ...whole, photos: known.slice(0, PHOTOS) };
    const pictures = group.photos.map((photo) => picture(store, photo));
    const onclick = () => {
      chosen = group;
      dialog.close();
    };
    return make(
      "button",
      { className: "choice", onclick },
      make("strong", {}, titleOf(group)),
      make("span", { className: "soft" }, tallyOf(group)),
      make("span", { className: "few" }, ...pictures),
    );
  }

  async function show() {
    const wanted = search.value;
    const query = { search: wanted, order: "name", filter: "all", count: GROUPS };
    try {
      const { groups, more } = await store.groups({ ...query, unfolded: new Map() });
      if (wanted !== search.value) return;
      const offered = groups.filter((group) => group.number >= 0 && !without.includes(group.id));
      const note = offered.length ? more && "Type to find the others." : "Nothing matches.";
      fill(list, ...offered.map(choice), note && make("p", { className: "soft" }, note));
      listedFor = wanted;
    } catch (error) {
      fill(list, make("p", { className: "problem" }, /** @type {Error} */ (error).message));
    }
  }

  search.oninput = show;
  search.onkeydown = (event) => {
    if (event.key !== "Enter" || listedFor !== search.value) return;
    event.preventDefault();
    list.querySelector("button")?.focus();
  };
  search.focus();
  show();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(chosen)));
}
