// The kernel table, the menu in the bar and the verdict, which all follow the selection.

import { find, on } from "gable/html/dom.js";
import { onSelection, select } from "gable/html/selection.js";

const menu = find("#chosen", HTMLSelectElement);
const scroller = find("#kernels .scroll", HTMLElement);
const body = find("tbody", HTMLTableSectionElement, scroller);

/** @param {Element} row its first cell holds the rank */
const rankOf = (row) => Number(row.firstElementChild?.textContent);
const selectFromMenu = () => select(menu.value === "all" ? undefined : Number(menu.value));

/**
 * Scrolls the table alone, so that the page stays where the reader is.
 * @param {HTMLElement} row
 */
function reveal(row) {
  const highest = row.offsetTop - body.offsetTop;
  const lowest = row.offsetTop + row.offsetHeight - scroller.clientHeight;
  scroller.scrollTop = Math.min(highest, Math.max(lowest, scroller.scrollTop));
}

onSelection((rank) => {
  menu.value = String(rank ?? "all");
  for (const row of body.rows) {
    const isChosen = rankOf(row) === rank;
    row.ariaCurrent = isChosen ? "true" : null;
    if (isChosen && !row.hidden) reveal(row);
  }
  for (const verdict of document.querySelectorAll("article")) {
    verdict.hidden = verdict.dataset.kernel !== menu.value;
  }
});

menu.addEventListener("change", selectFromMenu);
on("click", "#kernels tbody tr", (row) => select(rankOf(row)));
scroller.ariaLabel = "Kernels. The up and down arrows select one.";
scroller.addEventListener("keydown", (event) => {
  const step = event.key === "ArrowDown" ? 1 : event.key === "ArrowUp" ? -1 : 0;
  if (step === 0) return;
  event.preventDefault();
  const shown = [...body.rows].filter((row) => !row.hidden);
  const next = shown[shown.findIndex((row) => row.ariaCurrent) + step];
  if (next) select(rankOf(next));
});

for (const cell of body.querySelectorAll("td")) {
  if (cell.dataset.number && cell.textContent?.endsWith("%")) {
    cell.classList.add("share");
    cell.style.setProperty("--share", `${cell.dataset.number}%`);
  }
}
selectFromMenu();
