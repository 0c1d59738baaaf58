// The Review page, in the app and offline: are these two photos of one individual?

import { byId, counted, fill, make, place } from "./dom.js";
import { newId } from "./edits.js";
import { isSecondTap } from "./keys.js";
import { drawRings, picture, stage } from "./pictures.js";
import { Shell } from "./shell.js";

/** @import { Question, ReviewStore, Word } from "./types.js" */

/** @type {Word[]} */
const WORDS = ["same", "different", "unsure"];

/** @param {number[]} photos */
const keyOfPair = (photos) => photos.toSorted((a, b) => a - b).join("-");
/** @param {Question} question */
const keyOf = (question) => keyOfPair(question.sides.map(([first]) => first));

export class ReviewPage {
  /** @type {Question[]} */
  #questions = [];
  /** The shown question's place in the list, or the list's length after the last one. */
  #at = 0;
  /** @type {string | null} The pair to show next. None asks for the first open question. */
  #wanted = place.read().get("pair");
  #pictured = "";
  #unavailable = "";

  /** @param {ReviewStore} store */
  constructor(store) {
    this.store = store;
    this.shell = new Shell(store);
  }

  start() {
    for (const word of WORDS) {
      byId(word).onclick = (event) => isSecondTap(event) || this.#answer(word);
    }
    byId("back").onclick = () => this.shell.isMovingOn || this.#goTo(this.#at - 1);
    byId("next").onclick = () => this.shell.isMovingOn || this.#goTo(this.#at + 1);
    byId("marks").onclick = () => byId("pair").classList.toggle("bare");
    this.shell.onTurn = (offer) => {
      if (offer.about.length === 2) this.#wanted = keyOfPair(offer.about);
    };
    this.shell.start(() => this.#draw());
  }

  async #draw() {
    const { questions, unavailable } = await this.store.questions();
    const shown = this.#questions[this.#at];
    let at = questions.findIndex((question) => keyOf(question) === this.#wanted);
    if (at < 0 && shown && keyOf(shown) === this.#wanted) {
      // The model no longer asks it, but somebody is looking at it, and may be about to answer.
      at = Math.min(this.#at, questions.length);
      questions.splice(at, 0, shown);
    }
    if (at < 0) at = questions.findIndex((question) => !question.answer);
    this.#questions = questions;
    this.#unavailable = unavailable;
    this.#goTo(at < 0 ? questions.length : at);
  }

  /** @param {number} at */
  #goTo(at) {
    const total = this.#questions.length;
    const question = this.#questions.at(at);
    this.#at = at;
    this.#wanted = question ? keyOf(question) : null;
    this.shell.isExpecting = !question && !this.store.isOffline;
    place.write({ pair: this.#wanted ?? "" });

    const answered = this.#questions.filter((one) => one.answer).length;
    Object.assign(byId("progress"), { max: total || 1, value: answered });
    const said = question?.answer ? ` · you said: ${question.answer}` : "";
    const position = question ? `Question ${at + 1} of ${total} · ` : "";
    byId("place").textContent = `${position}${answered} answered${said}`;
    for (const word of WORDS) {
      const ariaPressed = String(question?.answer === word);
      Object.assign(byId(word), { disabled: !question, ariaPressed });
    }
    byId("back", HTMLButtonElement).disabled = at === 0;
    byId("next", HTMLButtonElement).disabled = !question;
    byId("asked").hidden = !question;
    byId("end").hidden = Boolean(question);
    byId("end").textContent = this.#unavailable || this.#lastWords(answered, total);
    if (question) this.#showPictures(question);
  }

  /** @param {number} answered @param {number} total */
  #lastWords(answered, total) {
    if (!total) return "There is nothing to ask now.";
    if (answered < total)
      return `That was the last. ${counted(total - answered, "question")} open.`;
    const next = this.store.isOffline ? "Save the answers now." : "More come as the model learns.";
    return `Every question is answered. ${next}`;
  }

  /** @param {Question} question */
  #showPictures(question) {
    if (this.#pictured === keyOf(question)) return;
    this.#pictured = keyOf(question);
    const { store } = this;
    const [[a], [b]] = question.sides;
    const large = [a, b].map((id, at) => picture(store, { id, file: question.files[at] }, "large"));
    const sides = question.sides.map(([, ...others], at) => {
      const small = others.map((id) => picture(store, { id, file: "Grouped with it" }));
      const caption = make("figcaption", {}, make("span", {}, question.files[at]));
      const few = make("div", { className: "few" }, ...small);
      return make("figure", {}, stage(large[at]), caption, few);
    });
    fill(byId("pair"), ...sides);
    drawRings(large, store.rings(a, b));
  }

  /** @param {Word} answer */
  #answer(answer) {
    const question = this.#questions[this.#at];
    if (!question || this.shell.isMovingOn) return;
    const [[a], [b]] = question.sides;
    this.shell.send({ kind: "answer", id: newId(), a, b, answer, before: question.answer }, () => {
      const next = this.#questions[this.#at + 1];
      this.#wanted = next ? keyOf(next) : null;
    });
  }
}
