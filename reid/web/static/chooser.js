// Windows that ask for a choice: of any individual, of the name that a merge keeps, or of whether a
// merge overrules an earlier decision.

import { button, fill, make, openDialog } from "./dom.js";
import { overruledBy } from "./edits.js";
import { picture } from "./pictures.js";
import { factsOf, tallyOf, titleOf } from "./words.js";

/** @import { CatalogueStore, Group, Photo, Store, ToldApart } from "./types.js" */

const GROUPS = 20;
const PHOTOS = 4;

/**
 * @param {CatalogueStore} store
 * @param {string} title
 * @param {string[]} without The ids of groups that are not offered.
 * @param {string} opposite A group's id, if only those that show other sides are offered.
 * @returns {Promise<Group | null>} With the photos that were shown of it.
 */
export function chooseGroup(store, title, without = [], opposite = "") {
  const words = "Find a name, number or file";
  const search = make("input", { type: "search", placeholder: words, ariaLabel: words });
  const list = make("div", { className: "choices" });
  const dialog = openDialog(title, search, list);
  /** @type {Group | null} */
  let chosen = null;
  /** @type {string | null} The search whose result is on the screen. */
  let listedFor = null;
  let listing = show();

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
    const query = { search: wanted, order: "name", filter: "all", count: GROUPS, opposite };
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

  search.oninput = () => {
    listing = show();
  };
  // Enter takes the only choice if that has been on the screen, and else goes to the first.
  search.onkeydown = async (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    const wasListed = listedFor === search.value;
    await listing;
    const choices = list.querySelectorAll("button");
    if (wasListed && choices.length === 1) choices[0].click();
    else choices[0]?.focus();
  };
  search.focus();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(chosen)));
}

/**
 * Which of some named groups gives its name to them all.
 * @param {Group[]} named
 * @returns {Promise<Group | null>} None if the person thinks better of it.
 */
export function chooseName(named) {
  /** @type {Group | null} */
  let chosen = null;
  const choices = named.map((group) =>
    button(`Merge as ${group.name}`, () => {
      chosen = group;
      dialog.close();
    }),
  );
  const names = new Intl.ListFormat("en").format(named.map((group) => group.name));
  const why = make("p", {}, `${names} will be one individual, which can have only one name.`);
  const dialog = openDialog(
    "Which name stays?",
    why,
    make("div", { className: "row" }, ...choices),
  );
  dialog.classList.add("small");
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(chosen)));
}

/**
 * Whether to join these groups and photos. It asks only if `overruledBy` finds pairs to show.
 * @param {Store} store
 * @param {Group[]} groups
 * @param {Photo[]} photos
 * @returns {Promise<boolean>}
 */
export async function agreeToJoin(store, groups, photos) {
  const pairs = overruledBy(groups, photos);
  if (!pairs.length) return true;
  let isAgreed = false;
  const agree = button("They are one individual", () => {
    isAgreed = true;
    dialog.close();
  });
  const why = make("p", {}, "Joining them confirms these photos as one individual.");
  const shown = pairs.map((pair) => toldApart(store, pair));
  const dialog = openDialog("Join them anyway?", why, ...shown, agree);
  dialog.classList.add("small");
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(isAgreed)));
}

/** @param {Store} store @param {ToldApart} pair */
function toldApart(store, { photo, other, isAnswer }) {
  const tiles = [photo, other].map((one) =>
    make("span", { className: "tile", title: factsOf(one) }, picture(store, one)),
  );
  const words = isAnswer ? "A person answered “different”." : "A cut or a split told them apart.";
  return make("div", {}, make("div", { className: "strip" }, ...tiles), make("p", {}, words));
}
