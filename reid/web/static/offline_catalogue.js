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
const { state, submit, groups, individual, duplicates } = catalogue;

new CataloguePage({ ...bundledStore(data), state, submit, groups, individual, duplicates }).start();

byId("save").onclick = () => {
  saveAnswers(data.columns, rowsOfCopy(catalogue.copy, data.version));
  say(
    `Saved the catalogue, with ${counted(catalogue.log.counting.length, "edit")} from this page.`,
  );
};
