// The Check page: a queue of the photos that nobody has confirmed, the waiting ones first.

import { ComparisonView } from "./comparison.js";
import { byId, place } from "./dom.js";
import { picture } from "./pictures.js";
import { get, server } from "./server.js";
import { Shell } from "./shell.js";
import { capped, factsOf } from "./words.js";

/** @import { Subject } from "./comparison.js" */
/** @import { Comparison, Photo } from "./types.js" */

export function startCheckPage() {
  const shell = new Shell(server);
  const view = new ComparisonView(shell);

  /** @param {Photo} photo @returns {Subject} */
  const subjectOf = (photo) => ({
    key: String(photo.id),
    facts: factsOf(photo),
    picture: () => picture(server, photo, "large"),
    rings: (other) => server.rings(photo.id, other),
    send: (edit) => shell.send(edit),
  });

  /** @type {string | null} The photo to leave. A drawing that is under way must not forget it. */
  let skipped = null;
  byId("skip").onclick = () => {
    if (shell.isMovingOn) return;
    skipped = place.read().get("at");
    shell.redraw();
  };
  byId("again").onclick = () => {
    place.write({});
    shell.redraw();
  };
  shell.onTurn = (offer, redo) => {
    if (!redo && offer.about.length) place.write({ at: String(offer.about[0]) });
  };

  shell.start(async (cause) => {
    if (skipped && cause === "view") {
      place.write({ at: skipped, skip: "1" });
      skipped = null;
    }
    /** @type {Comparison} */
    const comparison = await get("api/check", Object.fromEntries(place.read()));
    const { photo, unavailable, unconfirmed } = comparison;
    shell.isExpecting = Boolean(unavailable) || comparison.isUnranked;
    byId("end").hidden = Boolean(photo);
    byId("again").hidden = !unconfirmed;
    const left = unconfirmed ? "That is the end of the queue." : "Every photo has been checked.";
    byId("why").textContent = unavailable || left;
    byId("left").textContent = unconfirmed ? leftToDo(shell.state?.waiting ?? 0, unconfirmed) : "";
    if (!photo) return view.hide();
    place.write({ at: String(photo.id) });
    return view.show(subjectOf(photo), comparison, cause);
  });
}

/** @param {number} waiting @param {number} unconfirmed */
function leftToDo(waiting, unconfirmed) {
  const all = `${capped(unconfirmed)} not confirmed`;
  return waiting ? `${capped(waiting)} waiting, of ${all}` : all;
}
