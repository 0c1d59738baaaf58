// The Conflicts page: where another copy of the catalogue has decided otherwise than this one.

import { button, byId, fill, make } from "./dom.js";
import { isSecondTap } from "./keys.js";
import { strip } from "./pictures.js";
import { get, post, server } from "./server.js";
import { Shell } from "./shell.js";
import { minuteOf } from "./words.js";

/**
 * @typedef {object} Conflict
 * @property {string} id
 * @property {string} seen Its version.
 * @property {string} theirs
 * @property {string} ours
 * @property {string} by
 * @property {string} time
 * @property {import("./types.js").Photo[]} photos
 */

const SIDES = {
  ours: { heading: "Ours", button: "Keep ours", done: "Kept ours." },
  theirs: { heading: "Theirs", button: "Take theirs", done: "Took theirs." },
};

export function startConflictsPage() {
  const shell = new Shell(server);

  /** @param {Conflict} conflict @param {"ours" | "theirs"} take */
  function side(conflict, take) {
    const { id, seen, by, time } = conflict;
    const settle = async () => {
      await post("api/conflicts", { id, seen, take });
      return `${SIDES[take].done} ${conflict[take]}`;
    };
    const choose = button(SIDES[take].button, () => {});
    choose.onclick = (event) => isSecondTap(event) || shell.attempt(settle);
    const author = take === "theirs" ? [by, minuteOf(time)].filter(Boolean).join(" · ") : "";
    const words = [
      make("h3", {}, SIDES[take].heading),
      make("p", {}, conflict[take]),
      make("p", { className: "soft" }, author),
    ];
    return make("div", { className: "side" }, make("div", {}, ...words), choose);
  }

  /** @param {Conflict} conflict */
  function card(conflict) {
    const sides = [side(conflict, "ours"), side(conflict, "theirs")];
    const choice = make("div", { className: "sides" }, ...sides);
    return make("section", { className: "card conflict" }, strip(server, conflict.photos), choice);
  }

  shell.start(async () => {
    /** @type {{conflicts: Conflict[]}} */
    const { conflicts } = await get("api/conflicts");
    fill(byId("conflicts"), ...conflicts.map(card));
    byId("nothing").hidden = conflicts.length > 0;
  });
}
