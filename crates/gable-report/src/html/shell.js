// What every page does: switch its theme, and sort and search its tables.

import { find, matcher, on } from "gable/html/dom.js";

const collator = new Intl.Collator("en", { numeric: true });
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

/**
 * Style sheets read `data-theme`. A view that paints a canvas listens for `themechange`.
 * @param {boolean} dark
 */
function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  document.dispatchEvent(new Event("themechange"));
}

/**
 * @param {HTMLTableCellElement | undefined} cell
 * @param {boolean} numeric
 * @returns {number | string | undefined} undefined for a cell without a value
 */
function sortKey(cell, numeric) {
  const text = cell?.dataset.number ?? cell?.textContent ?? "";
  if (!numeric) return text || undefined;
  const number = Number.parseFloat(text);
  return Number.isNaN(number) ? undefined : number;
}

/**
 * Numbers start with the largest and words with A. Unknown values come last either way.
 * @param {HTMLTableCellElement} heading
 */
function sortBy(heading) {
  const body = heading.closest("table")?.tBodies[0];
  if (!body) return;
  const numeric = heading.classList.contains("number");
  const descending = heading.ariaSort ? heading.ariaSort === "ascending" : numeric;
  for (const other of heading.parentElement?.children ?? []) other.ariaSort = null;
  heading.ariaSort = descending ? "descending" : "ascending";

  const rows = [...body.rows].map((row) => ({
    row,
    key: sortKey(row.cells[heading.cellIndex], numeric),
  }));
  rows.sort(({ key: a }, { key: b }) => {
    if (a === undefined || b === undefined)
      return Number(a === undefined) - Number(b === undefined);
    const order = numeric ? Number(a) - Number(b) : collator.compare(String(a), String(b));
    return descending ? -order : order;
  });
  for (const { row } of rows) body.append(row);
}

/**
 * @param {Element} table
 * @param {string} search
 */
function filterRows(table, search) {
  const matches = matcher(search);
  const rows = [...find("tbody", HTMLTableSectionElement, table).rows];
  for (const row of rows) {
    row.hidden = !matches(
      [...row.cells].map((cell) => `${cell.textContent} ${cell.title}`).join(" "),
    );
  }
  const shown = rows.filter((row) => !row.hidden).length;
  find("output", HTMLOutputElement, table).value = search ? `${shown} of ${rows.length}` : "";
}

setTheme(systemIsDark.matches);
systemIsDark.addEventListener("change", () => setTheme(systemIsDark.matches));
on("click", "#theme", () => setTheme(document.documentElement.dataset.theme !== "dark"));
on("click", ".table th:has(button)", (heading) => {
  if (heading instanceof HTMLTableCellElement) sortBy(heading);
});
on("input", ".table", (table, { target }) => {
  if (target instanceof HTMLInputElement) filterRows(table, target.value);
});
