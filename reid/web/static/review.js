// The Review page, in the app and offline: are these two photos of one individual?

import { byId, counted, fill, make, place } from "./dom.js";
import { newId } from "./edits.js";
import { isSecondTap } from "./keys.js";
import { picture, stage } from "./pictures.js";
import { drawRings } from "./rings.js";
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
  /** How many questions have been shown or answered. They keep their places, and so their numbers. */
  #passed = 0;
  /** Whether to go on to the first open question from `#at`, once the list has been read again. */
  #seeksOpen = true;
  #hasBegun = false;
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
    byId("again").onclick = () => this.#goTo(this.#firstOpen(0));
    byId("marks").onclick = () => byId("pair").classList.toggle("bare");
    this.shell.onTurn = (offer) => {
      const at = this.#questions.findIndex((one) => keyOf(one) === keyOfPair(offer.about));
      if (at < 0) return;
      this.#goTo(at);
    };
    this.shell.start(() => this.#draw());
  }

  async #draw() {
    const { questions, unavailable } = await this.store.questions();
    this.#unavailable = unavailable;
    if (this.#hasBegun) this.#renew(questions);
    else this.#begin(questions);
    this.#goTo(this.#seeksOpen ? this.#firstOpen(this.#at) : this.#at);
  }

  /** After a reload, the question in the address is shown under its number. @param {Question[]} asked */
  #begin(asked) {
    const kept = place.read();
    const shown = asked.find((question) => keyOf(question) === kept.get("pair"));
    this.#questions = asked;
    if (shown) {
      const number = Math.trunc(Number(kept.get("number"))) || 1;
      this.#at = Math.max(0, Math.min(number, asked.length) - 1);
      this.#questions = asked.filter((one) => one !== shown).toSpliced(this.#at, 0, shown);
      this.#seeksOpen = false;
    }
    this.#passed = this.#questions.findLastIndex((question) => question.answer) + 1;
    this.#hasBegun = true;
  }

  /** The model keeps choosing other questions. They follow the passed ones. @param {Question[]} asked */
  #renew(asked) {
    const now = new Map(asked.map((question) => [keyOf(question), question]));
    const passed = this.#questions.slice(0, this.#passed).map((question) => {
      const current = now.get(keyOf(question));
      now.delete(keyOf(question));
      return current ? { ...question, answer: current.answer } : question;
    });
    this.#questions = [...passed, ...now.values()];
  }

  /** Its place, or the list's length if there is none. @param {number} from */
  #firstOpen(from) {
    const at = this.#questions.findIndex((question, at) => at >= from && !question.answer);
    return at < 0 ? this.#questions.length : at;
  }

  /** @param {number} at */
  #goTo(at) {
    const total = this.#questions.length;
    const question = this.#questions.at(at);
    this.#at = at;
    this.#passed = Math.max(this.#passed, Math.min(at + 1, total));
    this.#seeksOpen = !question;
    this.shell.isExpecting = !question && !this.store.isOffline;
    place.write(question ? { pair: keyOf(question), number: String(at + 1) } : {});

    const answered = this.#questions.filter((one) => one.answer).length;
    Object.assign(byId("progress"), { max: total || 1, value: answered });
    const said = question?.answer ? ` · you said: ${question.answer}` : "";
    // The app keeps adding questions, so it has no total to count towards.
    const [outOf, open] = this.store.isOffline
      ? [` of ${total}`, ""]
      : ["", ` · ${total - answered} open`];
    const position = question ? `Question ${at + 1}${outOf} · ` : "";
    byId("place").textContent = `${position}${answered} answered${open}${said}`;
    for (const word of WORDS) {
      const ariaPressed = String(question?.answer === word);
      Object.assign(byId(word), { disabled: !question, ariaPressed });
    }
    byId("back", HTMLButtonElement).disabled = at === 0;
    byId("next", HTMLButtonElement).disabled = !question;
    byId("asked").hidden = !question;
    byId("end").hidden = Boolean(question);
    byId("again").hidden = answered === total;
    byId("why").textContent = this.#unavailable || this.#lastWords(answered, total);
    if (question) this.#showPictures(question);
  }

  /** @param {number} answered @param {number} total */
  #lastWords(answered, total) {
    if (!total) return "There is nothing to ask now.";
    if (answered < total)
      return `That was the last one. You skipped ${counted(total - answered, "question")}.`;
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
      this.#at += 1;
      this.#seeksOpen = this.#at >= this.#passed; // Another tab may have answered the next ones.
    });
  }
}
