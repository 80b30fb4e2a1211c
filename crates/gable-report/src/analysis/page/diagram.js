// Fills the memory diagrams with the selected kernel's figures.

import { pageData } from "gable/html/dom.js";
import { onSelection } from "gable/html/selection.js";

/** @type {Record<string, Record<string, [text: string, note: string | null][] | undefined>>} */
const figures = pageData("figures");

/**
 * @param {HTMLElement} slot
 * @param {[string, string | null]} figure
 */
function fill(slot, [text, note]) {
  slot.textContent = text;
  slot.className = !note ? "" : text.startsWith("!") ? "noted warning" : "noted faint";
  if (note) slot.title = note;
  else slot.removeAttribute("title");
  const flow = slot.closest(".flow");
  if ("load" in slot.dataset && flow instanceof HTMLElement) {
    const percent = Number.parseFloat(text.replace("!", "")) || 0;
    flow.style.setProperty("--load", String(Math.max(0, Math.min(1, percent / 100))));
  }
}

onSelection((rank) => {
  for (const [id, byKernel] of Object.entries(figures)) {
    const [diagram, own] = [document.getElementById(id), byKernel[rank ?? "all"]];
    if (!diagram) continue;
    diagram.hidden = !own;
    if (own) diagram.querySelectorAll("dd").forEach((slot, index) => fill(slot, own[index]));
  }
});
