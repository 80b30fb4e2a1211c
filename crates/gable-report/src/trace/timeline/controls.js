// The timeline's mouse and keys: zooming, panning, measuring, folding, choosing and searching.

import { adjust, go } from "gable/html/address.js";
import { find, on, onKeys } from "gable/html/dom.js";
import { describe, describeReading } from "gable/trace/timeline/details.js";
import { canFold, nextEvent } from "gable/trace/timeline/model.js";
import { shownAt } from "gable/trace/timeline/overlay.js";
import { AXIS_HEIGHT, ROW_HEIGHT } from "gable/trace/timeline/paint.js";
import {
  ALL_FOLDED,
  NARROWEST_NS,
  canvas,
  cursor,
  end,
  fitted,
  lanes,
  moveCursor,
  openGroups,
  scene,
  scroller,
  search,
} from "gable/trace/timeline/scene.js";

/** @import { Place } from "gable/trace/timeline/model.js" */

const ZOOM_STEP = 1.6;
/** How many pixels from an event the pointer may be, and may move in a click. */
const SLACK = 3;

const span = () => scene.to - scene.from;
const middle = () => scene.from + span() / 2;
const nsPerPixel = () => span() / (scroller.clientWidth - scene.gutter);
/** @param {MouseEvent} event */
const timeAt = (event) => scene.from + Math.max(0, event.offsetX - scene.gutter) * nsPerPixel();
/** @param {MouseEvent} event */
const rowAt = (event) =>
  event.offsetY < AXIS_HEIGHT
    ? -1
    : Math.floor((event.offsetY - AXIS_HEIGHT + scroller.scrollTop) / ROW_HEIGHT);
/** @param {MouseEvent} event */
function placeAt(event) {
  const row = scene.rows[rowAt(event)];
  return row && shownAt(row, scene.wanted !== undefined, timeAt(event), SLACK * nsPerPixel());
}
/** @param {Place} place */
const timesOf = ({ lane, index }) => [lane.starts[index], lane.ends[index]];

/**
 * The change of the address that shows a window.
 * @param {number} from
 * @param {number} length
 */
const showing = (from, length) => ({
  zoom: length < end ? fitted(from, length).join() : undefined,
});

/** @param {number} ns */
const pan = (ns) => adjust(showing(scene.from + ns, span()));

/**
 * Zooms in by a factor, keeping one time where it is.
 * @param {number} factor
 */
function zoom(factor, fixed = middle()) {
  const next = Math.min(end, Math.max(NARROWEST_NS, span() / factor));
  adjust(showing(fixed - ((fixed - scene.from) * next) / span(), next));
}

/** @param {Place | undefined} place */
function select(place) {
  if (place) moveCursor(scene.rowOf.get(place.lane) ?? cursor);
  adjust({ event: place && `${place.lane.id},${place.index}` });
}

/**
 * Shows a stretch with as much again on each side.
 * @param {number[] | undefined} stretch
 * @param {(changes: Record<string, string | undefined>) => void} how
 */
function zoomTo(stretch, how = go) {
  if (!stretch) return;
  const [start, stop] = stretch;
  const length = stop > start ? 3 * (stop - start) : span();
  how(showing((start + stop - length) / 2, length));
}

/** @param {number[]} times the two ends, in any order */
function measure(times) {
  const [from, to] = times.map((time) => Math.round(Math.min(end, time))).sort((a, b) => a - b);
  adjust({ range: from < to ? `${from},${to}` : undefined });
}

/**
 * Moves one end of the range to that of the selected event, or else to the middle of the window.
 * @param {0 | 1} side
 */
function moveEnd(side) {
  const ends = [...(scene.range ?? [scene.from, scene.to])];
  ends[side] = scene.selected ? timesOf(scene.selected)[side] : middle();
  measure(ends);
}

/** @param {number} row */
function fold(row) {
  const { group } = scene.rows[row];
  const open = openGroups();
  if (!canFold(group)) return;
  if (!open.delete(group.id)) open.add(group.id);
  adjust({ open: [...open].join() || ALL_FOLDED });
  moveCursor(scene.rows.findIndex((one) => one.group === group));
}

/** @param {1 | -1} direction */
function selectBeside(direction) {
  const own = scene.rows[cursor].lanes;
  const edge = direction > 0 ? scene.from - 1 : scene.to + 1;
  const time =
    scene.selected && own.includes(scene.selected.lane) ? timesOf(scene.selected)[0] : edge;
  const place = nextEvent(own, time, direction);
  if (!place) return;
  select(place);
  const [start, stop] = timesOf(place);
  if (stop < scene.from || start > scene.to) pan(start - middle());
}

function selectMatch() {
  if (!scene.wanted) return;
  const after = scene.selected ? timesOf(scene.selected)[0] : -1;
  const place = nextEvent(lanes, after, 1, scene.wanted) ?? nextEvent(lanes, -1, 1, scene.wanted);
  zoomTo(place && timesOf(place), adjust);
  select(place);
}

/** @type {{ x: number, from: number, time: number, measures: boolean, moved: boolean } | undefined} */
let drag;

canvas.addEventListener("pointerdown", (event) => {
  if (event.button !== 0) return;
  const measures = event.shiftKey || event.offsetY < AXIS_HEIGHT;
  drag = { x: event.clientX, from: scene.from, time: timeAt(event), measures, moved: false };
  canvas.setPointerCapture(event.pointerId);
});
canvas.addEventListener("pointermove", (event) => {
  if (!drag) {
    const row = rowAt(event);
    const curve = scene.rows[row]?.curve ?? scene.rows[row - 1]?.curve;
    return curve ? describeReading(curve, timeAt(event)) : describe(placeAt(event));
  }
  drag.moved ||= Math.abs(event.clientX - drag.x) > SLACK;
  if (!drag.moved) return;
  if (drag.measures) measure([drag.time, timeAt(event)]);
  else adjust(showing(drag.from - (event.clientX - drag.x) * nsPerPixel(), span()));
});
canvas.addEventListener("pointerup", (event) => {
  if (drag && !drag.moved && drag.measures) adjust({ range: undefined });
  else if (drag && !drag.moved) select(placeAt(event));
  drag = undefined;
});
canvas.addEventListener("pointercancel", () => (drag = undefined));
canvas.addEventListener("pointerleave", () => describe());
canvas.addEventListener("dblclick", () => zoomTo(scene.selected && timesOf(scene.selected)));
canvas.addEventListener(
  "wheel",
  (event) => {
    if (event.ctrlKey || event.metaKey) zoom(Math.exp(-event.deltaY / 250), timeAt(event));
    else if (Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;
    else pan(event.deltaX * nsPerPixel());
    event.preventDefault();
  },
  { passive: false },
);
on("click", "#timeline .titles .heading", (title) => fold(Number(title.getAttribute("data-row"))));

/** @type {[keys: string[], button: string | undefined, act: () => void][]} */
const ACTIONS = [
  [["w", "+", "="], ".zoom-in", () => zoom(ZOOM_STEP)],
  [["s", "-"], ".zoom-out", () => zoom(1 / ZOOM_STEP)],
  [["0", "home"], ".fit", () => go({ zoom: undefined })],
  [["a", "arrowleft"], undefined, () => pan(-span() / 8)],
  [["d", "arrowright"], undefined, () => pan(span() / 8)],
  [["arrowup"], undefined, () => moveCursor(cursor - 1)],
  [["arrowdown"], undefined, () => moveCursor(cursor + 1)],
  [["enter", " "], undefined, () => fold(cursor)],
  [["n"], undefined, () => selectBeside(1)],
  [["p"], undefined, () => selectBeside(-1)],
  [
    ["m"],
    undefined,
    () => measure(scene.selected ? timesOf(scene.selected) : [scene.from, scene.to]),
  ],
  [["["], undefined, () => moveEnd(0)],
  [["]"], undefined, () => moveEnd(1)],
  [["z"], undefined, () => zoomTo(scene.range ?? (scene.selected && timesOf(scene.selected)))],
  [["escape"], undefined, () => adjust({ event: undefined, range: undefined })],
];
for (const [keys, button, act] of ACTIONS) {
  if (button) find(`#timeline ${button}`, HTMLButtonElement).addEventListener("click", act);
  onKeys(scroller, Object.fromEntries(keys.map((key) => [key, act])));
}
search.addEventListener("input", () => adjust({ events: search.value, name: undefined }));
onKeys(search, { enter: selectMatch });
