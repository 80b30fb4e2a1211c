// What the timeline shows. It follows the address, and draws itself when that changes.

import { accept, adjust, isBelow, valueOf, watch, wholeNumbers } from "gable/html/address.js";
import { element, find, pageData } from "gable/html/dom.js";
import { matcher } from "gable/html/matching.js";
import { canFold, formatTime, linkedTo, readGroups, rowsOf } from "gable/trace/timeline/model.js";
import { AXIS_HEIGHT, Painter, ROW_HEIGHT } from "gable/trace/timeline/paint.js";
import { colourOf } from "gable/trace/timeline/pixels.js";

/** @import { Packed, Place } from "gable/trace/timeline/model.js" */
/** @import { Scene } from "gable/trace/timeline/paint.js" */

export const NARROWEST_NS = 50;
/** What `open=` has when every group is folded. */
export const ALL_FOLDED = "none";

export const scroller = find("#timeline .lanes", HTMLElement);
export const canvas = find("canvas", HTMLCanvasElement, scroller);
export const search = find("#timeline input", HTMLInputElement);
const titles = find(".titles", HTMLElement, scroller);
const painter = new Painter(canvas);

/** @type {Packed} */
export const packed = pageData("tracks");
const groups = await readGroups(packed);
export const lanes = groups.flatMap((group) => group.tracks.flat());
const lastTimes = groups.flatMap(({ folded, curves }) => [
  ...folded.map((lane) => lane.ends.at(-1) ?? 0),
  ...curves.map((curve) => curve.end),
]);
export const end = lastTimes.reduce((a, b) => Math.max(a, b), NARROWEST_NS);
const nameColours = packed.names.map(([full]) => colourOf(full));

/** @type {Scene} */
export const scene = {
  rows: [],
  rowOf: new Map(),
  texts: packed.labels.map(([name]) => packed.names[name][1]),
  colours: Uint32Array.from(packed.labels, ([name]) => nameColours[name]),
  wanted: undefined,
  from: 0,
  to: end,
  scroll: 0,
  gutter: 0,
  selected: undefined,
  linked: [],
  range: undefined,
};

/** The row that the keyboard is on. */
export let cursor = 0;
let isFramePending = false;
let areTitlesStale = true;

function layOutTitles() {
  const first = Math.floor(scene.scroll / ROW_HEIGHT);
  const rows = scene.rows.slice(first, first + Math.ceil(scroller.clientHeight / ROW_HEIGHT) + 1);
  const open = openGroups();
  const shown = rows.map(({ title, group, isHeading }, line) => {
    const attributes = {
      title,
      class: isHeading ? "heading" : undefined,
      "data-row": first + line,
      "aria-expanded": isHeading && canFold(group) ? String(open.has(group.id)) : undefined,
      "aria-current": first + line === cursor ? "true" : undefined,
    };
    return element("div", attributes, title);
  });
  titles.replaceChildren(...shown);
  titles.style.setProperty("--shift", `${first * ROW_HEIGHT - scene.scroll}px`);
}

function repaint() {
  if (isFramePending) return;
  isFramePending = true;
  requestAnimationFrame(() => {
    isFramePending = false;
    if (scroller.clientWidth === 0) return;
    areTitlesStale ||= scene.scroll !== scroller.scrollTop;
    scene.scroll = scroller.scrollTop;
    if (areTitlesStale) layOutTitles();
    areTitlesStale = false;
    painter.paint(scene);
  });
}

/**
 * Puts the keyboard on a row, and scrolls to it if it is out of view.
 * @param {number} row
 */
export function moveCursor(row) {
  cursor = Math.max(0, Math.min(scene.rows.length - 1, row));
  const top = cursor * ROW_HEIGHT;
  const room = scroller.clientHeight - AXIS_HEIGHT - ROW_HEIGHT;
  scroller.scrollTop = Math.min(top, Math.max(top - room, scroller.scrollTop));
  areTitlesStale = true;
  repaint();
}

export function openGroups() {
  const value = valueOf("open");
  const usual = groups.filter((group) => group.isOpenAtFirst).map((group) => group.id);
  return new Set(value === undefined ? usual : wholeNumbers(value));
}

/**
 * The nearest window that the timeline can show.
 * @param {number} from
 * @param {number} span
 */
export function fitted(from, span) {
  span = Math.round(Math.min(end, Math.max(NARROWEST_NS, span)));
  from = Math.round(Math.max(0, Math.min(end - span, from)));
  return [from, from + span];
}

/** @param {string | undefined} value */
function spanOf(value) {
  const ends = wholeNumbers(value);
  return ends?.length === 2 && ends[0] < ends[1] ? ends : undefined;
}

/**
 * @param {string | undefined} value
 * @returns {Place | undefined}
 */
function placeOf(value) {
  const [id, index] = wholeNumbers(value) ?? [];
  return index < lanes[id]?.starts.length ? { lane: lanes[id], index } : undefined;
}

const topGroup = () => scene.rows[Math.round(scroller.scrollTop / ROW_HEIGHT)]?.group.id ?? 0;

accept("zoom", (value) => spanOf(value) !== undefined);
accept("range", (value) => spanOf(value) !== undefined);
accept("event", (value) => placeOf(value) !== undefined);
accept("open", (value) => value === ALL_FOLDED || value.split(",").every(isBelow(groups.length)));
accept("top", isBelow(groups.length));
accept("name", isBelow(packed.names.length));
accept("events", () => true);

watch(["zoom"], () => {
  const [from, to] = spanOf(valueOf("zoom")) ?? [0, end];
  [scene.from, scene.to] = fitted(from, to - from);
  const span = scene.to - scene.from;
  const text = `${formatTime(span)} from ${formatTime(scene.from, span / 100)}`;
  find("#timeline .window", HTMLOutputElement).value = text;
  repaint();
});
watch(["range"], () => {
  scene.range = spanOf(valueOf("range"));
  const [from, to] = scene.range ?? [];
  const text =
    scene.range && `Range: ${formatTime(to - from)} from ${formatTime(from, (to - from) / 100)}`;
  find("#timeline .range", HTMLOutputElement).value = text ?? "";
  repaint();
});
watch(["event"], () => {
  scene.selected = placeOf(valueOf("event"));
  scene.linked = scene.selected ? linkedTo(lanes, scene.selected) : [];
  repaint();
});
watch(["open"], () => {
  const open = openGroups();
  scene.rows = groups.flatMap((group) => rowsOf(group, open.has(group.id)));
  scene.rowOf = new Map(scene.rows.flatMap((row, at) => row.lanes.map((lane) => [lane, at])));
  const height = AXIS_HEIGHT + scene.rows.length * ROW_HEIGHT;
  find(".extent", HTMLElement, scroller).style.height = `${height}px`;
  cursor = Math.min(cursor, scene.rows.length - 1);
  areTitlesStale = true;
  repaint();
});
watch(["view", "top"], () => {
  const top = Number(valueOf("top") ?? 0);
  if (valueOf("view") !== "timeline" || top === topGroup()) return;
  cursor = scene.rows.findIndex(({ group }) => group.id === top);
  scroller.scrollTop = cursor * ROW_HEIGHT;
  areTitlesStale = true;
});
watch(["name", "events"], () => {
  const only = wholeNumbers(valueOf("name"))?.[0];
  search.value = only === undefined ? (valueOf("events") ?? "") : packed.names[only][1];
  scene.wanted = undefined;
  let count = 0;
  if (search.value.trim()) {
    const matches = matcher(search.value);
    const names = packed.names.map(([full], at) =>
      only === undefined ? matches(full) : at === only,
    );
    const wanted = Uint8Array.from(packed.labels, ([name]) => Number(names[name]));
    for (const { labels } of lanes)
      for (let at = 0; at < labels.length; at++) count += wanted[labels[at]];
    scene.wanted = wanted;
  }
  find("#timeline .found", HTMLOutputElement).value = scene.wanted ? `${count} found` : "";
  repaint();
});

new ResizeObserver(() => {
  scene.gutter = Math.min(210, Math.floor(scroller.clientWidth / 3));
  titles.style.width = `${scene.gutter}px`;
  painter.resize(scroller.clientWidth, scroller.clientHeight);
  areTitlesStale = true;
  // A canvas is blank once it has been resized, and a frame later would show that.
  painter.paint(scene);
  repaint();
}).observe(scroller);
scroller.addEventListener("scroll", () => {
  if (valueOf("view") === "timeline") adjust({ top: topGroup() || undefined });
  repaint();
});
document.addEventListener("themechange", repaint);
