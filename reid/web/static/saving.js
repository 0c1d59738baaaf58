// Writing answers.csv. catalogue/answer_files.py and catalogue/page_file.py read it.

import { make } from "./dom.js";

/** @typedef {Record<string, string>} Row Its cells, by column. */

const PIECE = 30_000; // A spreadsheet's cell holds 32,767 characters.

/** @param {string[]} columns @param {Row[]} rows */
export function saveAnswers(columns, rows) {
  const lines = [columns, ...rows.map((row) => columns.map((column) => row[column] ?? ""))];
  const text = lines.map((cells) => `${cells.map(quoted).join(",")}\r\n`).join("");
  const href = URL.createObjectURL(new Blob([`\ufeff${text}`], { type: "text/csv" }));
  make("a", { href, download: "answers.csv" }).click();
}

/** The apostrophe stops a spreadsheet from running a cell, and is removed on reading. @param {string} text */
function quoted(text) {
  return `"${text.replace(/^(?='*[=+\-@\t\r\n])/, "'").replaceAll('"', '""')}"`;
}

/**
 * A whole copy of a catalogue, as rows. It is plain ASCII, so that no program changes its letters.
 * @param {unknown} copy
 * @param {number} version
 * @returns {Row[]}
 */
export function rowsOfCopy(copy, version) {
  const escaped = (/** @type {string} */ letter) =>
    `\\u${letter.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const text = JSON.stringify(copy).replace(/[^ -~]/g, escaped);
  const rows = [];
  for (let start = 0; start < text.length; start += PIECE) {
    rows.push({ answer: "page", event: `<${text.slice(start, start + PIECE)}>` });
  }
  return [...rows, { answer: "end", event: `v${version}/${rows.length}` }];
}
