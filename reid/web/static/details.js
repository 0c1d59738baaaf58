// The user's own columns, such as sex and age, over the photos of one individual.

import { counted, make } from "./dom.js";

/** @import { Photo } from "./types.js" */

const MOST_VALUES = 8; // Chosen by hand. A column of notes may have another for each photo.

/** A row for each column, with each of its values. @param {Photo[]} photos */
export function detailsTable(photos) {
  const cells = photos.flatMap((photo) => photo.details ?? []);
  const rows = [...Map.groupBy(cells, ([name]) => name)].map(([name, own]) => {
    const values = own.map(([, value]) => value);
    return make("tr", {}, make("th", { scope: "row" }, name), make("td", {}, ...wordsFor(values)));
  });
  return make("table", { className: "details" }, ...rows);
}

/** The commonest first. @param {string[]} values One for each photo that has any. */
function wordsFor(values) {
  const alike = [...Map.groupBy(values, (value) => value).values()];
  alike.sort((a, b) => b.length - a.length);
  const lines = alike.slice(0, MOST_VALUES).map((same) => {
    const count = make("span", { className: "soft" }, ` (${counted(same.length, "photo")})`);
    return make("div", {}, same[0], count);
  });
  const more = alike.length - MOST_VALUES;
  return [
    alike.length > 1 && make("strong", {}, "Its photos differ:"),
    ...lines,
    more > 0 && make("div", { className: "soft" }, `and ${counted(more, "other value")}`),
  ];
}
