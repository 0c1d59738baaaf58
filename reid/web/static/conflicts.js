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

export function startConflictsPage() {
  const shell = new Shell(server);

  /** @param {Conflict} conflict @param {"ours" | "theirs"} take @param {string} words */
  function side({ id, seen }, take, words) {
    const settle = async () => {
      const reply = await post("api/conflicts", { id, seen, take });
      return `Done: ${reply.words}.`;
    };
    const choose = button(take === "ours" ? "Keep ours" : "Take theirs", () => {});
    choose.onclick = (event) => isSecondTap(event) || shell.attempt(settle);
    const heading = make("h3", {}, take === "ours" ? "This catalogue" : "The other copy");
    return make("div", { className: "side" }, heading, make("p", {}, words), choose);
  }

  /** @param {Conflict} conflict */
  function card(conflict) {
    const when = conflict.time && ` (${minuteOf(conflict.time)})`;
    const theirs = `${conflict.by || "Somebody"} chose to ${conflict.theirs}${when}.`;
    const sides = [side(conflict, "ours", conflict.ours), side(conflict, "theirs", theirs)];
    const choice = make("div", { className: "cards" }, ...sides);
    return make("section", { className: "card conflict" }, strip(server, conflict.photos), choice);
  }

  shell.start(async () => {
    /** @type {{conflicts: Conflict[]}} */
    const { conflicts } = await get("api/conflicts");
    fill(byId("conflicts"), ...conflicts.map(card));
    byId("nothing").hidden = conflicts.length > 0;
  });
}
