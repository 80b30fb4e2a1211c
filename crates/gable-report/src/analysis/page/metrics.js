// The selected kernel's metric tables. A panel is laid out only while it is open.

import { element, find, matcher, pageData } from "gable/html/dom.js";
import { onSelection, selected } from "gable/html/selection.js";

/**
 * @typedef {null | number | [note: number, value?: number]} Entry
 * @typedef {{title: string, columns: {title: string, isShare?: boolean}[], rows: string[][]}} Table
 */

/**
 * @type {{decimals: number, panels: {title: string, tables: Table[]}[],
 *   cells: Record<string, Entry[][]>, notes: string[]}}
 */
const { decimals, panels, cells, notes } = pageData("tables");
const tables = panels.flatMap((panel) => panel.tables);
const search = find("#metrics .search input", HTMLInputElement);
const digits = Math.min(decimals, 20);
const usual = new Intl.NumberFormat("en-US", {
  minimumFractionDigits: digits,
  maximumFractionDigits: digits,
});
const small = new Intl.NumberFormat("en-US", {
  minimumFractionDigits: digits,
  maximumFractionDigits: 20,
});

/**
 * @param {Entry} entry
 * @param {boolean} [isShare] whether it is drawn as a bar too
 */
function valueCell(entry, isShare) {
  if (entry === null) return element("td");
  const [note, number] = typeof entry === "number" ? [undefined, entry] : entry;
  const title = note === undefined ? undefined : notes[note];
  if (number === undefined) return element("td", { class: "number faint noted", title }, "n/a");
  const classes = ["number", title ? "warning noted" : "", isShare ? "share" : ""].join(" ");
  const style = isShare ? `--share:${number}%` : undefined;
  const text = (title ? "!" : "") + (Math.abs(number) < 1 ? small : usual).format(number);
  return element("td", { class: classes, style, title, "data-number": number }, text);
}

/**
 * The rows of a table that the search finds, each with its place in the table.
 * @param {Table} table
 */
function found(table) {
  const matches = matcher(search.value);
  return [...table.rows.entries()].filter(([, row]) => matches(`${table.title} ${row.join(" ")}`));
}

/** @param {Table} table */
function layOut(table) {
  const entries = cells[selected() ?? "all"][tables.indexOf(table)];
  const rows = found(table).map(([index, [id, name, unit, meaning]]) =>
    element(
      "tr",
      {},
      element("td", { class: "faint" }, id),
      element("td", {}, name),
      ...table.columns.map(({ isShare }, at) =>
        valueCell(entries[index * table.columns.length + at], isShare),
      ),
      element("td", { class: "faint unit" }, unit),
      element("td", { class: "faint meaning" }, meaning),
    ),
  );
  if (rows.length === 0) return [];
  /** @type {(title: string, kind?: string) => HTMLElement} */
  const heading = (title, kind) =>
    element("th", { scope: "col", class: kind }, element("button", { type: "button" }, title));
  const values = table.columns.map(({ title }) => heading(title, "number"));
  const head = element(
    "tr",
    {},
    heading("Id"),
    heading("Metric"),
    ...values,
    heading("Unit"),
    heading("Meaning"),
  );
  const grid = element("table", {}, element("thead", {}, head), element("tbody", {}, ...rows));
  const framed = element(
    "div",
    { class: "table" },
    element("div", { class: "scroll", tabindex: 0 }, grid),
  );
  return table.title ? [element("h3", {}, table.title), framed] : [framed];
}

const sections = panels.map((panel) => {
  const summary = element("summary", {}, panel.title);
  const details = element("details", { class: "card" }, summary);
  const fill = () =>
    details.replaceChildren(
      summary,
      ...(details.open && !details.hidden ? panel.tables.flatMap(layOut) : []),
    );
  details.addEventListener("toggle", () => {
    if (details.open && details.childElementCount === 1)
      details.append(...panel.tables.flatMap(layOut));
  });
  return { panel, details, fill };
});

/** @param {boolean} [reopen] whether the search decides which panels are open */
function refresh(reopen) {
  const available = cells[selected() ?? "all"].length;
  let total = 0;
  sections.forEach(({ panel, details, fill }, index) => {
    const here = panel.tables.filter((table) => tables.indexOf(table) < available);
    const count = here.flatMap(found).length;
    total += count;
    details.hidden = count === 0;
    if (reopen) details.open = search.value ? count > 0 : index === Math.min(1, panels.length - 1);
    fill();
  });
  find("#metrics output", HTMLOutputElement).value = search.value ? `${total} found` : "";
  const notice = find("#no-room", HTMLElement);
  notice.hidden = available === tables.length;
  notice.textContent = `To stay small, this page has tables only for the longest kernels. For this one's, add -k ${selected()} to the command.`;
}

find("#panels", HTMLElement).append(...sections.map(({ details }) => details));
search.addEventListener("input", () => refresh(true));
onSelection(() => refresh());
refresh(true);
