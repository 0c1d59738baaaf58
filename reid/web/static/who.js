// The "Who is this?" page: a photo from outside, ranked and placed as on the Check page.

import { ComparisonView } from "./comparison.js";
import { byId, fill, make, place } from "./dom.js";
import { Away, complain, say } from "./notice.js";
import { pictureFrom } from "./pictures.js";
import { get, post, server } from "./server.js";
import { Shell } from "./shell.js";

/** @import { Subject } from "./comparison.js" */
/** @import { Comparison, Photo } from "./types.js" */

export function startWhoPage() {
  const shell = new Shell(server);
  const view = new ComparisonView(shell);
  const chooser = byId("file", HTMLInputElement);
  const side = byId("side", HTMLSelectElement);

  /** The side that the person has chosen for this photo, as part of an address. */
  const chosenSide = () => new URLSearchParams({ side: place.read().get("side") ?? "" });

  /**
   * A new photo's side is stored with the photo. A catalogued one's is corrected at once.
   * @param {string[]} sides @param {string} token @param {Photo | null} catalogued
   */
  function offerSides(sides, token, catalogued) {
    const options = sides.map((one) => make("option", { value: one }, one));
    fill(side, make("option", { value: "" }, "not known: compare with all"), ...options);
    side.value = (catalogued ? catalogued.side : chosenSide().get("side")) ?? "";
    byId("sides").hidden = !sides.length;
    side.onchange = () => {
      place.write({ ...Object.fromEntries(place.read()), side: side.value });
      if (!catalogued) return shell.redraw();
      return shell.attempt(async () => {
        await post(`api/who/${token}/side?${chosenSide()}`, {});
        return "The photo's side is changed.";
      });
    };
  }

  /** @param {File | undefined} file */
  function ask(file) {
    if (!file) return complain("That is no file. Drop a photo here, or choose one.");
    say(`Looking for ${file.name}…`);
    return shell.attempt(async () => {
      const { token } = await post(`api/who?${new URLSearchParams({ name: file.name })}`, file);
      place.write({ token, name: file.name });
      return "";
    });
  }

  /** @param {string} token @param {Photo | null} catalogued @returns {Subject} */
  function subjectOf(token, catalogued) {
    const name = place.read().get("name") ?? "";
    const address = catalogued ? "api/events" : `api/who/${token}?${chosenSide()}`; // This adds it.
    /** @type {Subject["send"]} */
    const send = (edit) =>
      shell.attempt(async () => {
        say("Saving…");
        const { words } = await post(address, edit);
        place.write({});
        return `Done: ${words}.`;
      });
    return {
      key: token,
      facts: name,
      picture: () => pictureFrom(() => [`uploads/${token}/large`], name),
      rings: async (b) => (await get("api/rings", { upload: token, b })).rings,
      send,
    };
  }

  chooser.onchange = () => {
    ask(chooser.files?.[0]);
    chooser.value = "";
  };
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    event.preventDefault();
    ask(event.dataTransfer?.files[0]);
  });

  shell.start(async (cause) => {
    const token = encodeURIComponent(place.read().get("token") ?? "");
    /** @type {Comparison | null} */
    const comparison = token ? await get(`api/who/${token}?${chosenSide()}`).catch(forget) : null;
    const { unavailable, sides } = await get("api/who");
    offerSides(comparison ? sides : [], token, comparison?.photo ?? null);
    shell.isExpecting = Boolean(unavailable);
    byId("why").textContent = unavailable;
    byId("why").hidden = !unavailable;
    byId("drop").hidden = Boolean(unavailable);
    byId("drop").classList.toggle("small", Boolean(comparison));
    if (comparison) view.show(subjectOf(token, comparison.photo), comparison, cause);
    else view.hide();
  });
}

/** After a restart the app no longer has the upload. @param {Error} error */
function forget(error) {
  if (error instanceof Away) throw error;
  place.write({});
  complain(error);
  return null;
}
