// The timeline's controls: zooming, panning, choosing an event and searching.

import { element, find, matcher, pageData } from "gable/html/dom.js";
import { eventAt, formatTime, linkedTo, nextWanted, readRows } from "gable/trace/timeline/model.js";
import { AXIS_HEIGHT, Painter, ROW_HEIGHT, colourOf } from "gable/trace/timeline/paint.js";

/** @import { Packed, Place } from "gable/trace/timeline/model.js" */
/** @import { Scene } from "gable/trace/timeline/paint.js" */

const NARROWEST_NS = 20;
const ZOOM_STEP = 1.6;
/** How many pixels from an event the pointer may be, and may move in a click. */
const SLACK = 3;

const scroller = find("#timeline .lanes", HTMLElement);
const canvas = find("canvas", HTMLCanvasElement, scroller);
const search = find("#timeline input", HTMLInputElement);
const painter = new Painter(canvas);

/** @type {Packed} */
const packed = pageData("tracks");
const rows = await readRows(packed);
const end = rows.reduce((last, { lane }) => Math.max(last, lane?.ends.at(-1) ?? 0), NARROWEST_NS);
const nameColours = packed.names.map(([full]) => colourOf(full));

/** @type {Scene} */
const scene = {
  rows,
  texts: packed.labels.map(([name]) => packed.names[name][1]),
  colours: Uint32Array.from(packed.labels, ([name]) => nameColours[name]),
  wanted: undefined,
  from: 0,
  to: end,
  scroll: 0,
  gutter: 0,
  selected: undefined,
  linked: [],
};

let isFramePending = false;

function repaint() {
  if (isFramePending) return;
  isFramePending = true;
  requestAnimationFrame(() => {
    isFramePending = false;
    scene.scroll = scroller.scrollTop;
    painter.paint(scene);
  });
}

/**
 * @param {number} from
 * @param {number} span
 */
function show(from, span) {
  span = Math.min(end, Math.max(NARROWEST_NS, span));
  scene.from = Math.max(0, Math.min(end - span, from));
  scene.to = scene.from + span;
  const text = `${formatTime(span)} from ${formatTime(scene.from, span / 100)}`;
  find("#timeline .window", HTMLOutputElement).value = text;
  repaint();
}

const span = () => scene.to - scene.from;
const nsPerPixel = () => span() / (scroller.clientWidth - scene.gutter);

/** @param {MouseEvent} event */
const timeAt = (event) => scene.from + Math.max(0, event.offsetX - scene.gutter) * nsPerPixel();

/**
 * Zooms in by a factor, keeping one time where it is.
 * @param {number} factor
 */
function zoom(factor, fixed = scene.from + span() / 2) {
  const next = Math.min(end, Math.max(NARROWEST_NS, span() / factor));
  show(fixed - ((fixed - scene.from) * next) / span(), next);
}

/**
 * @param {MouseEvent} event
 * @returns {Place | undefined}
 */
function placeAt(event) {
  const row = Math.floor((event.offsetY - AXIS_HEIGHT + scroller.scrollTop) / ROW_HEIGHT);
  const lane = rows[row]?.lane;
  if (!lane || event.offsetX < scene.gutter || event.offsetY < AXIS_HEIGHT) return undefined;
  const index = eventAt(lane, timeAt(event), SLACK * nsPerPixel());
  return index === undefined ? undefined : { row, lane, index };
}

/** @param {Place | undefined} place */
function describe(place) {
  const details = find("#timeline .details", HTMLElement);
  if (!place) return details.replaceChildren();
  const { lane, index } = place;
  const [name, facts] = packed.labels[lane.labels[index]];
  const linked = place === scene.selected ? scene.linked.length : 0;
  const parts = [
    `at ${formatTime(lane.starts[index], 1)}`,
    rows[place.row].track,
    facts,
    linked ? `${linked} linked` : "",
  ];
  details.replaceChildren(
    element("span", { class: "strong" }, formatTime(lane.ends[index] - lane.starts[index])),
    element("span", { class: "faint" }, ` ${parts.filter(Boolean).join(" · ")}`),
    element("code", {}, packed.names[name][0]),
  );
}

/** @param {Place | undefined} place */
function select(place) {
  scene.selected = place;
  scene.linked = place ? linkedTo(rows, place) : [];
  describe(place);
  repaint();
}

/** @param {Place | undefined} place */
function zoomTo(place) {
  if (!place) return;
  const [start, stop] = [place.lane.starts[place.index], place.lane.ends[place.index]];
  const wanted = stop > start ? 3 * (stop - start) : span();
  show((start + stop - wanted) / 2, wanted);
  const top = place.row * ROW_HEIGHT;
  const room = scroller.clientHeight - AXIS_HEIGHT - ROW_HEIGHT;
  if (top < scroller.scrollTop || top > scroller.scrollTop + room)
    scroller.scrollTop = top - room / 2;
  select(place);
}

/** @type {{ x: number, from: number, moved: boolean } | undefined} */
let drag;

canvas.addEventListener("pointerdown", (event) => {
  drag = { x: event.clientX, from: scene.from, moved: false };
  canvas.setPointerCapture(event.pointerId);
});
canvas.addEventListener("pointermove", (event) => {
  if (!drag) return describe(placeAt(event) ?? scene.selected);
  drag.moved ||= Math.abs(event.clientX - drag.x) > SLACK;
  if (drag.moved) show(drag.from - (event.clientX - drag.x) * nsPerPixel(), span());
});
canvas.addEventListener("pointerup", (event) => {
  if (drag && !drag.moved) select(placeAt(event));
  drag = undefined;
});
canvas.addEventListener("pointercancel", () => (drag = undefined));
canvas.addEventListener("pointerleave", () => describe(scene.selected));
canvas.addEventListener("dblclick", (event) => zoomTo(placeAt(event)));
canvas.addEventListener(
  "wheel",
  (event) => {
    if (event.ctrlKey || event.metaKey) zoom(Math.exp(-event.deltaY / 250), timeAt(event));
    else if (Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;
    else show(scene.from + event.deltaX * nsPerPixel(), span());
    event.preventDefault();
  },
  { passive: false },
);

/** @type {[keys: string[], button: string | undefined, act: () => void][]} */
const ACTIONS = [
  [["w", "+", "="], ".zoom-in", () => zoom(ZOOM_STEP)],
  [["s", "-"], ".zoom-out", () => zoom(1 / ZOOM_STEP)],
  [["0", "home"], ".fit", () => show(0, end)],
  [["a", "arrowleft"], undefined, () => show(scene.from - span() / 8, span())],
  [["d", "arrowright"], undefined, () => show(scene.from + span() / 8, span())],
  [["escape"], undefined, () => select(undefined)],
];
for (const [, button, act] of ACTIONS) {
  if (button) find(`#timeline ${button}`, HTMLButtonElement).addEventListener("click", act);
}
scroller.addEventListener("keydown", (event) => {
  const action = ACTIONS.find(([keys]) => keys.includes(event.key.toLowerCase()));
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action[2]();
});

search.addEventListener("input", () => {
  const matches = matcher(search.value);
  const names = packed.names.map(([full]) => matches(full));
  const wanted = Uint8Array.from(packed.labels, ([name]) => Number(names[name]));
  let count = 0;
  for (const { lane } of rows) for (const label of lane?.labels ?? []) count += wanted[label];
  scene.wanted = search.value.trim() ? wanted : undefined;
  find("#timeline .found", HTMLOutputElement).value = scene.wanted ? `${count} found` : "";
  repaint();
});
search.addEventListener("keydown", ({ key }) => {
  if (key !== "Enter" || !scene.wanted) return;
  const after = scene.selected?.lane.starts[scene.selected.index] ?? -1;
  zoomTo(nextWanted(rows, scene.wanted, after) ?? nextWanted(rows, scene.wanted, -1));
});

find(".extent", HTMLElement, scroller).style.height = `${AXIS_HEIGHT + rows.length * ROW_HEIGHT}px`;
function resize() {
  scene.gutter = Math.min(170, Math.floor(scroller.clientWidth / 4));
  painter.resize(scroller.clientWidth, scroller.clientHeight);
  repaint();
}
resize();
new ResizeObserver(resize).observe(scroller);
scroller.addEventListener("scroll", repaint);
document.addEventListener("themechange", repaint);
show(0, end);
