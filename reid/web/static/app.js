// Starts whichever page of the app this is.

import { CataloguePage } from "./catalogue.js";
import { startCheckPage } from "./check.js";
import { startConflictsPage } from "./conflicts.js";
import { startIndividualPage } from "./individual.js";
import { ReviewPage } from "./review.js";
import { server } from "./server.js";
import { startWhoPage } from "./who.js";

/** @type {Record<string, () => void>} */
const PAGES = {
  catalogue: () => new CataloguePage(server).start(),
  check: startCheckPage,
  conflicts: startConflictsPage,
  individual: () => startIndividualPage(server),
  review: () => new ReviewPage(server).start(),
  who: startWhoPage,
};

PAGES[document.body.dataset.page ?? ""]();
