// What every table does: sort, search, fold, and lead where the links of its rows do.

import { bindSearch } from "gable/html/address.js";
import { find, on } from "gable/html/dom.js";
import { matcher } from "gable/html/matching.js";

const collator = new Intl.Collator("en", { numeric: true });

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

/**
 * Hides the rows of a tree that are inside a folded one.
 * @param {Element} tree
 */
function fold(tree) {
  let foldedDepth = Infinity;
  for (const row of find("tbody", HTMLTableSectionElement, tree).rows) {
    const depth = Number(row.dataset.depth);
    row.hidden = depth > foldedDepth;
    if (row.hidden) continue;
    foldedDepth = row.querySelector("button")?.ariaExpanded === "false" ? depth : Infinity;
  }
}

/**
 * @param {Element} row
 * @param {boolean} [isOpen] the opposite of what it is, unless it is given
 */
function unfold(row, isOpen) {
  const button = row.querySelector("button");
  const tree = row.closest(".tree");
  if (!button || !tree) return;
  button.ariaExpanded = String(isOpen ?? button.ariaExpanded === "false");
  fold(tree);
}

/**
 * Moves the keyboard's focus to the next row that can take it.
 * @param {Element} row
 * @param {"nextElementSibling" | "previousElementSibling"} direction
 */
function focusBeside(row, direction) {
  for (let other = row[direction]; other; other = other[direction]) {
    const control = other.matches("[hidden]") ? null : other.querySelector("button, a");
    if (control instanceof HTMLElement) return control.focus();
  }
}

on("click", ".table th:has(button)", (heading) => {
  if (heading instanceof HTMLTableCellElement) sortBy(heading);
});
on("click", "tbody tr", (row, { target }) => {
  if (target instanceof HTMLAnchorElement || String(getSelection())) return;
  if (row.closest(".tree")) unfold(row);
  else row.querySelector("a")?.click();
});
on("keydown", "tbody tr", (row, event) => {
  if (!event.key.startsWith("Arrow") || event.altKey || event.metaKey) return;
  if (event.key === "ArrowDown") focusBeside(row, "nextElementSibling");
  else if (event.key === "ArrowUp") focusBeside(row, "previousElementSibling");
  else if (row.closest(".tree")) unfold(row, event.key === "ArrowRight");
  else return;
  event.preventDefault();
});
document.querySelectorAll(".tree").forEach(fold);
document.querySelectorAll(".table:has(.search)").forEach((table, place) => {
  const input = find("input", HTMLInputElement, table);
  let shown = "";
  bindSearch(`rows${place}`, input, () => {
    // Most tables of a page are never searched.
    if (shown !== input.value) filterRows(table, (shown = input.value));
  });
});
