// The selected kernel's metric tables. A panel is laid out only while it is open.

import { bindSearch } from "gable/html/address.js";
import { element, find, pageData } from "gable/html/dom.js";
import { distance, matcher } from "gable/html/matching.js";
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
 * How far a row is from the search. Among matches of one kind, the shorter name is the nearer.
 * @param {string[]} row
 */
function remoteness([id, name]) {
  if (id && id === search.value.trim()) return 0;
  return distance(search.value, name) + name.length / (name.length + 1);
}

/**
 * The rows of a table that the search finds, the best first, each with its place in the table.
 * @param {Table} table
 */
function found(table) {
  const matches = matcher(search.value);
  const rows = [...table.rows.entries()];
  if (!search.value.trim()) return rows;
  const matching = rows.filter(([, row]) => matches(`${table.title} ${row.join(" ")}`));
  return matching.sort(([, a], [, b]) => remoteness(a) - remoteness(b));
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

const sections = panels.map((panel, index) => {
  const summary = element("summary", {}, panel.title);
  const details = element("details", { class: "card" }, summary);
  const fill = () =>
    details.replaceChildren(summary, ...(details.open ? panel.tables.flatMap(layOut) : []));
  details.open = index === Math.min(1, panels.length - 1);
  details.addEventListener("toggle", () => {
    if (details.isConnected && details.open && details.childElementCount === 1)
      details.append(...panel.tables.flatMap(layOut));
  });
  return { panel, details, fill };
});

function refresh() {
  const available = tables.slice(0, cells[selected() ?? "all"].length);
  const shown = find("#panels", HTMLElement);
  const count = find("#metrics output", HTMLOutputElement);
  if (search.value.trim()) {
    const hits = available
      .map((table) => ({ table, rows: found(table) }))
      .filter(({ rows }) => rows.length);
    hits.sort((a, b) => remoteness(a.rows[0][1]) - remoteness(b.rows[0][1]));
    const untitled = element("h3", {}, panels[0].title);
    shown.replaceChildren(
      ...hits.flatMap(({ table }) => [...(table.title ? [] : [untitled]), ...layOut(table)]),
    );
    count.value = `${hits.reduce((sum, { rows }) => sum + rows.length, 0)} found`;
  } else {
    const here = sections.filter(({ panel }) =>
      panel.tables.every((one) => available.includes(one)),
    );
    for (const { fill } of here) fill();
    shown.replaceChildren(...here.map(({ details }) => details));
    count.value = "";
  }
  const notice = find("#no-room", HTMLElement);
  notice.hidden = available.length === tables.length;
  notice.textContent = `To stay small, this page has tables only for the longest kernels. For this one's, add -k ${selected()} to the command.`;
}

bindSearch("metric", search, refresh);
onSelection(refresh);
