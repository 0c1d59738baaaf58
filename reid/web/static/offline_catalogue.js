// Starts catalogue.html.

import { bundledData, bundledStore } from "./bundle.js";
import { CataloguePage } from "./catalogue.js";
import { byId, counted } from "./dom.js";
import { LocalCatalogue } from "./local_catalogue.js";
import { say } from "./notice.js";
import { rowsOfCopy, saveAnswers } from "./saving.js";

/** @type {import("./local_state.js").CatalogueData} */
const data = bundledData();
const catalogue = new LocalCatalogue(data);
const { state, submit, groups, tracking, individual, duplicates } = catalogue;
const store = { ...bundledStore(data), state, submit, groups, tracking, individual, duplicates };

new CataloguePage(store).start();

const author = byId("author", HTMLInputElement);
const AUTHOR_KEY = "reid-author";
try {
  author.value = localStorage.getItem(AUTHOR_KEY) ?? "";
  author.addEventListener("change", () => localStorage.setItem(AUTHOR_KEY, author.value));
} catch {
  // Without storage the name lasts as long as the page does.
}
catalogue.author = author.value.trim();
author.oninput = () => {
  catalogue.author = author.value.trim();
};

byId("save").onclick = () => {
  saveAnswers(data.columns, rowsOfCopy(catalogue.copy, data.version));
  say(
    `Saved the catalogue, with ${counted(catalogue.log.counting.length, "edit")} from this page.`,
  );
};
