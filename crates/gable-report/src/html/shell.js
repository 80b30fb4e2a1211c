// What every page does: switch its theme, follow its links, and show the panes that its address names.

import { accept, current, follow, valueOf, watch } from "gable/html/address.js";
import { find, hideTooltip, on } from "gable/html/dom.js";

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
/**
 * Where the reader last was in each view, which its link in the bar leads back to.
 * @type {Map<string | undefined, string>}
 */
const lastAddresses = new Map();

/**
 * Style sheets read `data-theme`. A view that paints a canvas listens for `themechange`.
 * @param {boolean} dark
 */
function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  document.dispatchEvent(new Event("themechange"));
}

const shownView = () => find("main > section:not([hidden])", HTMLElement);

/** @type {Map<string, Map<string, HTMLElement[]>>} */
const panes = new Map();
for (const pane of document.querySelectorAll("[data-key][data-value]")) {
  if (!(pane instanceof HTMLElement)) continue;
  const { key = "", value = "" } = pane.dataset;
  const byValue = panes.get(key) ?? new Map();
  panes.set(key, byValue.set(value, [...(byValue.get(value) ?? []), pane]));
}
for (const [key, byValue] of panes) {
  const [first] = byValue.keys();
  let shown = byValue.get(first) ?? [];
  accept(key, (value) => byValue.has(value), first);
  watch([key], () => {
    for (const pane of shown) pane.hidden = true;
    shown = byValue.get(valueOf(key) ?? first) ?? [];
    for (const pane of shown) pane.hidden = false;
    hideTooltip();
  });
}

watch(["view"], () => {
  for (const link of document.querySelectorAll(".bar nav a")) {
    link.ariaCurrent = link.getAttribute("data-view") === shownView().dataset.under ? "page" : null;
  }
});
on("click", "a[href^='#']", (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  lastAddresses.set(valueOf("view"), current());
  const view = link.getAttribute("data-view");
  follow((view && lastAddresses.get(view)) || link.getAttribute("href") || "");
  scrollTo(0, 0);
  // The link may be hidden now, and the keyboard should go on from what it led to.
  const target = shownView().querySelector("[data-focus]") ?? shownView();
  if (target instanceof HTMLElement) target.focus({ preventScroll: true });
});

setTheme(systemIsDark.matches);
systemIsDark.addEventListener("change", () => setTheme(systemIsDark.matches));
on("click", "#theme", () => setTheme(document.documentElement.dataset.theme !== "dark"));
