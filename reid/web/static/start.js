// The Start page. It shows the app's status, which it asks for every second.

import { byId, counted, make } from "./dom.js";
import { complain, say } from "./notice.js";
import { get, post, server } from "./server.js";
import { Shell } from "./shell.js";

/**
 * @typedef {object} Status As reid/app/status.py gives it.
 * @property {string} state
 * @property {string} title
 * @property {string} detail
 * @property {string} button
 * @property {number} step
 * @property {number} steps
 * @property {string} activity
 * @property {string[]} problems
 * @property {string[]} notes
 * @property {string[]} warnings
 * @property {string[]} technical
 * @property {string[]} cautions
 * @property {string[]} unseen
 * @property {string} photos
 * @property {string} folder
 * @property {string} preset
 * @property {number} named
 * @property {number} lost
 * @property {string} missing
 * @property {number} conflicts
 * @property {number} questions
 * @property {Record<string, number>} counts
 * @property {string} trust
 * @property {string} captures
 * @property {boolean} dated
 * @property {{review: string, who: string}} unavailable
 */

const MILLISECONDS_BETWEEN_LOOKS = 1000;
let asked = 0;
let drawn = 0;
let offeredFor = ""; // The state of the catalogue for which the downloads were last listed.

/**
 * Show some words, or hide their place if there are none. Words that are there already are left
 * alone, so that a selection in them lasts.
 * @param {string} id
 * @param {string | false | 0} words
 */
function write(id, words) {
  const element = byId(id);
  element.hidden = !words;
  if (element.textContent !== (words || "")) element.textContent = words || "";
}

/**
 * @param {string} id
 * @param {HTMLElement[]} children
 */
function fillIfChanged(id, children) {
  const element = byId(id);
  if (element.textContent !== children.map((child) => child.textContent).join("")) {
    element.replaceChildren(...children);
  }
}

/**
 * @param {string} id
 * @param {string[]} cautions
 */
function caution(id, cautions) {
  fillIfChanged(
    id,
    cautions.map((words) => make("p", { className: "caution" }, words)),
  );
}

/**
 * @param {string} id Of a fold, whose list has the same id with "-list".
 * @param {string[]} lines
 */
function list(id, lines) {
  byId(id).hidden = !lines.length;
  fillIfChanged(
    `${id}-list`,
    lines.map((words) => make("li", {}, words)),
  );
}

/** @param {Status} now */
function drawQuestions(now) {
  byId("ask-preset").hidden = now.state !== "preset";
  byId("ask-names").hidden = !now.named || now.state === "preset";
  write(
    "named",
    `Your list names the individual in ${counted(now.named, "photo")}. If those names are ` +
      "decisions, the photos are confirmed under them, and the model learns from them all.",
  );
  const hasNothing = now.state === "stopped" && !now.counts.photos;
  byId("lost").hidden = !now.lost && !hasNothing;
  byId("lost-advice").hidden = !now.lost;
  write("lost-words", now.missing || "If the photos are somewhere else, name that place.");
}

/** @param {Status} now */
function drawCatalogue(now) {
  const { photos, groups, confirmed, proposed, unplaced, waiting } = now.counts;
  byId("survey").hidden = !photos;
  const figures = [
    { count: photos, words: photos === 1 ? "photo" : "photos" },
    { count: groups, words: groups === 1 ? "group" : "groups" },
    { count: confirmed, words: "confirmed" },
    { count: proposed, words: "proposed" },
    { count: unplaced, words: "in no group" },
  ];
  fillIfChanged(
    "figures",
    figures.map(({ count, words }) =>
      make("div", {}, make("b", {}, count.toLocaleString("en")), words),
    ),
  );
  caution("cautions", now.cautions);
  const waits = `${counted(waiting, "new photo")} ${waiting === 1 ? "waits" : "wait"} for a check.`;
  write("next", waiting ? `${waits} ${now.trust}` : now.trust);

  const { review, who } = now.unavailable;
  const asks = !review && now.questions > 0;
  write("go-conflicts", now.conflicts && `Settle ${counted(now.conflicts, "conflict")}`);
  write(
    "go-check",
    waiting ? `Check ${counted(waiting, "new photo")}` : proposed && "Check photos",
  );
  write("go-review", asks && "Answer questions");
  byId("go-check").classList.toggle("main", !now.conflicts && waiting > 0);
  byId("go-review").classList.toggle("main", !now.conflicts && !waiting);
  byId("go-who").hidden = Boolean(who);
  const reasons = [review, who && `"Who is this?" is not ready. ${who}`];
  write("not-yet", reasons.filter(Boolean).join(" "));
}

/** @param {Status} now */
function drawTraining(now) {
  byId("training").hidden = now.state === "preset" || now.state === "names";
  write("state", now.title);
  write("detail", now.detail);
  caution("unseen", now.unseen);
  write("train", now.button);
  write("activity", now.activity && `${now.activity}…`);
  const isGoing = now.state === "training" || now.state === "starting";
  byId("pause").hidden = !isGoing;

  const progress = byId("progress", HTMLProgressElement);
  progress.hidden = !isGoing && (!now.step || now.state === "finished");
  if (now.steps) {
    progress.max = now.steps;
    progress.value = now.step;
  } else {
    progress.removeAttribute("value");
  }

  write("warnings-title", `${counted(now.warnings.length, "warning")} about your files`);
  list("warnings", now.warnings);
  list("technical", now.technical);

  const otherPreset = byId("other-preset", HTMLDetailsElement);
  otherPreset.hidden = !now.preset;
  write("preset-title", `The model is set up for: ${now.preset}`);
  if (!otherPreset.open) byId("preset", HTMLSelectElement).value = now.preset;
}

/** @param {Status} now */
function drawTools(now) {
  byId("tools").hidden = !now.counts.photos;
  byId("export").hidden = !now.counts.photos;
  byId("adding").hidden = Boolean(now.unavailable.who);
  write(
    "adding-words",
    now.unavailable.who ||
      "Type the path of another season or memory card. The model proposes a place for each photo.",
  );
  byId("history").hidden = !now.dated;
  write("captures", now.captures);
  write(
    "tables",
    `These tables are also kept up to date in ${now.folder}. You can type into its clusters.csv.`,
  );
}

/**
 * Listing the downloads takes a pass over all photos, so it is done only after a change.
 * @param {Status} now
 */
async function drawDownloads(now) {
  const state = JSON.stringify([now.counts, now.activity]);
  if (state === offeredFor) return;
  offeredFor = state;
  /** @type {{files: string[], remarks: string[]} | null} */
  const offer = await get("survey").catch(() => null);
  if (state !== offeredFor) return;
  if (!offer) {
    offeredFor = "";
    return;
  }
  for (const item of byId("export").querySelectorAll("li")) {
    if (item.dataset.file) item.hidden = !offer.files.includes(item.dataset.file);
  }
  caution("remarks", offer.remarks);
}

async function look() {
  const turn = ++asked;
  /** @type {Status | null} */
  const now = await get("status").catch(() => null); // The shell says when the app is away.
  if (!now || turn < drawn) return;
  drawn = turn;
  write("source", now.photos ? `The photos in ${now.photos}` : `The catalogue in ${now.folder}`);
  fillIfChanged("problems", [
    ...now.problems.map((words) => make("p", { className: "card problem" }, words)),
    ...now.notes.map((words) => make("p", { className: "card" }, words)),
  ]);
  drawQuestions(now);
  drawCatalogue(now);
  drawTraining(now);
  drawTools(now);
  drawDownloads(now);
}

/**
 * Send a request, during which its button cannot be pressed again. Says whether it succeeded.
 * @param {HTMLButtonElement} button
 * @param {string} address
 * @param {string | boolean} body
 * @param {string} meanwhile
 */
async function act(button, address, body, meanwhile = "") {
  button.disabled = true;
  say(meanwhile);
  try {
    say((await post(address, body)).words ?? "");
    return true;
  } catch (error) {
    complain(error);
    return false;
  } finally {
    offeredFor = "";
    await look();
    button.disabled = false;
  }
}

/**
 * @param {HTMLButtonElement} button
 * @param {string} address
 * @param {string | boolean} body
 * @param {string} [meanwhile]
 */
function onPress(button, address, body, meanwhile) {
  button.addEventListener("click", () => act(button, address, body, meanwhile));
}

/**
 * @param {string} id A form with one field, and one button.
 * @param {string} address
 * @param {string} meanwhile
 */
function onSubmit(id, address, meanwhile) {
  const form = byId(id, HTMLFormElement);
  const field = /** @type {HTMLInputElement} */ (form.elements[0]);
  const button = /** @type {HTMLButtonElement} */ (form.elements[1]);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const succeeded = await act(button, address, field.value, meanwhile);
    if (succeeded && field.type === "text") form.reset();
  });
}

for (const button of byId("presets").querySelectorAll("button")) {
  onPress(button, "preset", button.value);
}
onPress(byId("names-yes", HTMLButtonElement), "names", true);
onPress(byId("names-no", HTMLButtonElement), "names", false);
onPress(byId("pause", HTMLButtonElement), "training", "pause", "Saving the model…");
onPress(byId("train", HTMLButtonElement), "training", "go");
onSubmit("change-preset", "preset", "");
onSubmit("moved", "moved", "Looking for the photos…");
onSubmit("adding", "folders", "Adding the photos…");
onSubmit("bringing", "answers", "Bringing in the decisions…");

async function keepLooking() {
  await look();
  setTimeout(keepLooking, MILLISECONDS_BETWEEN_LOOKS);
}

new Shell(server).start(look);
keepLooking();
