// The search in the bar: every name that it finds, the best match first.

import { accept, adjust, follow, valueOf, watch } from "gable/html/address.js";
import { element, find, onKeys, pageData } from "gable/html/dom.js";
import { distance, matcher } from "gable/html/matching.js";

const MOST_SHOWN = 100;

/** @type {[kind: string, name: string, time: string, address: string][]} */
const entries = pageData("names");
const input = find("#find", HTMLInputElement);
const results = find("#search tbody", HTMLElement);

function list() {
  const search = valueOf("search") ?? "";
  input.value = search;
  const matches = matcher(search);
  const found = search.trim() ? entries.filter(([, name]) => matches(name)) : [];
  const ranked = found.map((entry) => ({ entry, far: distance(search, entry[1]) }));
  ranked.sort((a, b) => a.far - b.far);
  const rows = ranked
    .slice(0, MOST_SHOWN)
    .map(({ entry: [kind, name, time, href] }) =>
      element(
        "tr",
        {},
        element("td", { class: "faint" }, kind),
        element("td", { class: "name", title: name }, element("a", { href }, name)),
        element("td", { class: "number" }, time),
      ),
    );
  results.replaceChildren(...rows);
  const cut = found.length > MOST_SHOWN ? `; these are the best ${MOST_SHOWN}` : "";
  find("#search p", HTMLElement).textContent = search.trim()
    ? `${found.length} found${cut}.`
    : "Type a name, a part of one, or one that gable has shortened.";
}

accept("search", () => true);
watch(["search"], list);
input.addEventListener("input", () => {
  if (valueOf("view") === "search") adjust({ search: input.value });
  else follow(String(new URLSearchParams({ view: "search", search: input.value })));
});
onKeys(input, {
  enter: () => results.querySelector("a")?.click(),
  arrowdown: () => results.querySelector("a")?.focus(),
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  input.select();
  input.focus();
});
