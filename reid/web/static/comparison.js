// One photo beside its likeliest individuals. Check and "Who is this?" are both made of it.

import { chooseGroup } from "./chooser.js";
import { byId, fill, make } from "./dom.js";
import { founding, identifying, isProposedAsNew } from "./edits.js";
import { isSecondTap } from "./keys.js";
import { complain } from "./notice.js";
import { picture, stage, statusBadge } from "./pictures.js";
import { drawRings } from "./rings.js";
import { server } from "./server.js";
import { factsOf, scoreOf, sideOf, tallyOf, titleOf } from "./words.js";

/** @import { Cause, Shell } from "./shell.js" */
/** @import { Candidate, Comparison, Edit, Photo, Rings } from "./types.js" */

/**
 * The photo that is asked about.
 * @typedef {object} Subject
 * @property {string} key It differs from one photo to the next.
 * @property {string} facts
 * @property {() => HTMLElement} picture
 * @property {(other: number) => Promise<Rings>} rings
 * @property {(edit: Edit) => unknown} send
 */

const HOLD_MS = 800; // After a change that nobody here asked for, a key is taken to come too late.
const UNRANKED =
  "The model has not compared this photo yet. If photos are being added, its candidates come soon.";

export class ComparisonView {
  /** @type {Subject | null} */
  #subject = null;
  /** @type {Comparison | null} */
  #comparison = null;
  /** @type {Candidate | undefined} */
  #chosen;
  #heldUntil = 0;

  /** @param {Shell} shell */
  constructor(shell) {
    this.shell = shell;
    this.#onPress("this", (subject, { photo }, shown) => {
      if (this.#chosen) subject.send(identifying(photo, this.#chosen.group, shown));
    });
    this.#onPress("new", (subject, { photo, place }, shown) => {
      subject.send(photo ? founding(photo, place, shown) : identifying(null, null, shown));
    });
    this.#onPress("another", async (subject, { photo }, shown) => {
      const group = await chooseGroup(server, "Who is it?");
      if (group) subject.send(identifying(photo, group, shown));
    });
    byId("marks").onclick = () => byId("comparison").classList.toggle("bare");
  }

  /**
   * @param {string} id
   * @param {(subject: Subject, comparison: Comparison, shown: Photo[]) => void} action
   */
  #onPress(id, action) {
    byId(id).onclick = (event) => {
      const isTooSoon = this.shell.isMovingOn || performance.now() < this.#heldUntil;
      if (!this.#subject || !this.#comparison || isTooSoon || isSecondTap(event)) return;
      const shown = this.#comparison.candidates.flatMap((candidate) => candidate.group.photos);
      action(this.#subject, this.#comparison, shown);
    };
  }

  hide() {
    this.#subject = null;
    byId("comparison").hidden = byId("actions").hidden = true;
  }

  /** @param {Subject} subject @param {Comparison} comparison @param {Cause} cause */
  show(subject, comparison, cause) {
    const isSamePhoto = subject.key === this.#subject?.key;
    const before = this.#chosen;
    const { candidates } = comparison;
    const kept = isSamePhoto && candidates.find((one) => one.group.id === before?.group.id);
    const chosen = kept || candidates[0];
    const isAsSeen = isSamePhoto && essenceOf(chosen) === essenceOf(before);
    if (cause === "elsewhere" && this.#subject && !isAsSeen) {
      this.#heldUntil = performance.now() + HOLD_MS;
      const wasExpected = isSamePhoto && this.#comparison?.isUnranked;
      if (!wasExpected)
        complain("The catalogue has changed, so this comparison is new. Look again.");
    }
    this.#subject = subject;
    this.#comparison = comparison;
    byId("comparison").hidden = byId("actions").hidden = false;
    const { photo, place } = comparison;
    const where = place ? ` in ${titleOf(place)}` : ", in no group";
    const status = photo ? [statusBadge(photo), where] : ["Not in the catalogue"];
    fill(byId("query-caption"), make("strong", {}, ...status), make("span", {}, subject.facts));
    fill(byId("candidates"), ...candidates.map((one, rank) => this.#card(one, rank)));
    this.#choose(chosen, isAsSeen);
  }

  /** @param {Candidate} candidate @param {number} rank */
  #card(candidate, rank) {
    const { group } = candidate;
    const isOwn = group.id === this.#comparison?.photo?.group;
    const ownWords = isProposedAsNew(group) ? " · its group now, a new one" : " · its group now";
    const key = String(rank + 1);
    const card = make(
      "button",
      { className: "choice", onclick: () => this.#choose(candidate, false) },
      make("strong", {}, make("kbd", {}, key), ` ${titleOf(group)}`),
      make("span", { className: "soft" }, scoreOf(candidate), isOwn && ownWords),
      make("span", { className: "few" }, ...group.photos.map((one) => picture(server, one))),
    );
    card.dataset.keys = key;
    card.dataset.group = group.id;
    return card;
  }

  /** @param {Candidate | undefined} candidate @param {boolean} keepPictures */
  #choose(candidate, keepPictures) {
    const subject = /** @type {Subject} */ (this.#subject);
    this.#chosen = candidate;
    byId("this", HTMLButtonElement).disabled = !candidate;
    byId("marks", HTMLButtonElement).disabled = !candidate?.marks;
    for (const card of byId("candidates").querySelectorAll("button")) {
      card.ariaPressed = String(card.dataset.group === candidate?.group.id);
    }
    fill(byId("match-caption"), ...(candidate ? captionOf(candidate) : []));
    if (keepPictures) return;

    const best = candidate?.group.photos[0];
    const why = this.#comparison?.isUnranked ? UNRANKED : "There is nobody to compare it with.";
    const none = make("p", { className: "soft" }, why);
    const pictures = [subject.picture(), best ? picture(server, best, "large") : none];
    fill(byId("query"), stage(pictures[0]));
    fill(byId("match"), stage(pictures[1]));
    if (best && candidate.marks) drawRings(pictures, subject.rings(best.id));
  }
}

/** What a person judges a candidate by. @param {Candidate | undefined} candidate */
function essenceOf(candidate) {
  return (
    candidate && [candidate.group.id, candidate.group.name, candidate.group.photos[0].id].join()
  );
}

/** @param {Candidate} candidate */
function captionOf({ group }) {
  const link = make("a", { href: `individual?id=${encodeURIComponent(group.id)}` }, titleOf(group));
  const title = factsOf(group.photos[0]);
  return [
    make("strong", {}, link, sideOf(group.photos[0])),
    make("span", { title }, tallyOf(group)),
  ];
}
