// Starts review.html. Its answers stay in the browser until they are saved.

import { bundledData, bundledStore } from "./bundle.js";
import { byId } from "./dom.js";
import { LocalLog } from "./local_log.js";
import { say } from "./notice.js";
import { ReviewPage } from "./review.js";
import { saveAnswers } from "./saving.js";

/** @import { Row } from "./saving.js" */
/** @import { LogEvent, Question, Rings, Verdict } from "./types.js" */

/**
 * @typedef {object} ReviewData
 * @property {string} key
 * @property {string[]} columns
 * @property {string[][]} earlier Rows that are saved again.
 * @property {(Omit<Question, "answer"> & {row: Row})[]} questions
 * @property {Record<number, string>} originals
 * @property {Record<string, Rings>} rings
 */

/** @type {ReviewData} */
const data = bundledData();
const log = new LocalLog(data.key);

/** The questions, each with the latest answer on it that was not undone. */
function answered() {
  log.read();
  /** @type {Map<string, Verdict>} */
  const latest = new Map();
  for (const { event } of log.counting) {
    if (event.kind === "answer") latest.set(`${event.a} ${event.b}`, event);
  }
  return data.questions.map((question) => {
    const [[a], [b]] = question.sides;
    const verdict = latest.get(`${a} ${b}`);
    return { ...question, a, b, verdict, answer: verdict?.answer ?? null };
  });
}

/** @param {LogEvent} event */
async function submit(event) {
  const questions = answered();
  if (event.kind === "undo") return log.turn(event);
  if (event.kind !== "answer") throw new Error("This page takes only answers.");
  const [{ answer, files }] = questions.filter(({ a, b }) => a === event.a && b === event.b);
  if (answer !== event.before && answer !== event.answer) {
    if (!answer) throw new Error("This pair's answer was taken back elsewhere since it was shown.");
    throw new Error(`This pair has just been answered elsewhere, with "${answer}".`);
  }
  const words = {
    same: `mark ${files.join(" and ")} as the same individual`,
    different: `mark ${files.join(" and ")} as different individuals`,
    unsure: `mark the pair ${files.join(" and ")} as unsure`,
  };
  return log.add(event, words[event.answer]);
}

new ReviewPage({
  ...bundledStore(data),
  state: async () => log.state(),
  submit,
  questions: async () => ({ questions: answered(), unavailable: "" }),
}).start();

byId("save").onclick = () => {
  const earlier = data.earlier.map((cells) =>
    Object.fromEntries(data.columns.map((column, at) => [column, cells[at]])),
  );
  const given = answered().flatMap(({ row, verdict }) =>
    verdict ? [{ ...row, answer: verdict.answer, event: verdict.id }] : [],
  );
  saveAnswers(data.columns, [...earlier, ...given]);
  say(`Saved ${given.length} new and ${earlier.length} earlier answers.`);
};
