// What the pages that are only read can do: size their large pictures, and sort their tables.

/** A picture is scaled in its own shape, so that rings stay on their marks. @param {Event} event */
function noteShape({ target }) {
  if (target instanceof HTMLImageElement) {
    target.style.setProperty("--shape", String(target.naturalWidth / target.naturalHeight));
  }
}

/** Numbers by value and words by the alphabet. Empty cells come last. @param {Event} event */
function sortByHeading({ target }) {
  const heading = target instanceof Element ? target.closest("th") : null;
  const body = heading?.closest("table")?.tBodies[0];
  if (!body || !heading?.querySelector("button")) return;
  const sign = heading.ariaSort === "descending" ? 1 : -1;
  for (const other of heading.parentElement?.children ?? []) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const rows = [...body.rows].sort((first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex].dataset.key ?? "");
    const order = Number(a) - Number(b) || a.localeCompare(b, "en", { numeric: true });
    return Number(!a) - Number(!b) || sign * order;
  });
  body.append(...rows);
}

document.addEventListener("load", noteShape, true);
document.addEventListener("click", sortByHeading);
