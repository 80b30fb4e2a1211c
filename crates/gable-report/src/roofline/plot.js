// The roofline's behaviour: its switches, zooming and moving, hovering and selecting.

import { accept, adjust, bindSearch, isAccepted, valueOf, watch } from "gable/html/address.js";
import {
  element,
  find,
  hideTooltip,
  on,
  onKeys,
  pageData,
  showTooltip,
  svg,
} from "gable/html/dom.js";
import { matcher } from "gable/html/matching.js";
import { onSelection, select, selected } from "gable/html/selection.js";
import { MARGIN, SHAPES, draw } from "gable/roofline/drawing.js";

/** @typedef {import("gable/roofline/drawing.js").Pair} Pair */

/** @type {import("gable/roofline/drawing.js").Scene} */
const scene = pageData("scene");
const plot = find("#plot", HTMLElement);
const search = find("#point-search", HTMLInputElement);
const types = find("#types", HTMLFieldSetElement);
const levels = find("#levels", HTMLFieldSetElement);
/** The narrowest and widest views, in powers of ten. */
const SPAN = { least: 0.3, most: 30 };
/** The furthest power of ten that an axis reaches. */
const FARTHEST = 100;
/** A press that moves less than this many pixels is a click. */
const SLACK = 4;
/** What an address has when every switch is off. */
const NONE = "none";
const HELP = "Drag to move, hold Ctrl and scroll to zoom, click a point to select its kernel.";
/** @type {Record<string, () => void>} */
const KEYS = {
  "+": () => zoom(1 / 1.6, focus()),
  "=": () => zoom(1 / 1.6, focus()),
  "-": () => zoom(1.6, focus()),
  0: () => adjust({ plot: undefined }),
  n: () => selectNext(1),
  p: () => selectNext(-1),
  arrowleft: () => move(-0.1, 0),
  arrowright: () => move(0.1, 0),
  arrowdown: () => move(0, -0.1),
  arrowup: () => move(0, 0.1),
};

let { x, y } = scene;
/** @type {{at: Pair, moved: boolean, subject: Element | null} | undefined} */
let press;

/** @param {HTMLFieldSetElement} switches */
const checked = (switches) => [...switches.querySelectorAll("input")].filter((one) => one.checked);

/** @param {HTMLFieldSetElement} switches */
const valuesOf = (switches) => [...switches.querySelectorAll("input")].map((one) => one.value);

function area() {
  const { left, top, width, height } = plot.getBoundingClientRect();
  return {
    left: left + MARGIN.left,
    top: top + MARGIN.top,
    width: Math.max(1, width - MARGIN.left - MARGIN.right),
    height: Math.max(1, height - MARGIN.top - MARGIN.bottom),
  };
}

/**
 * The scene's axes have room for every type; this gives up what the shown roofs do not need.
 * @param {typeof scene.lines} lines
 * @param {typeof scene.subjects} subjects
 */
function fit(lines, subjects) {
  const markers = subjects.flatMap((subject) => subject.markers);
  const flat = lines.filter(({ level }) => level === null).map(({ height }) => height);
  const sloped = lines.filter(({ level }) => level !== null).map(({ height }) => height);
  ({ x, y } = scene);
  if (flat.length === 0 || sloped.length === 0) return;
  const top = markers.reduce((most, one) => Math.max(most, one.y), Math.max(...flat));
  const knee = top - Math.min(...sloped);
  x = [x[0], markers.reduce((most, one) => Math.max(most, one.x + 0.4), knee + 2)];
  y = [y[0], top + 0.5];
}

/**
 * The axes of an address. Until the reader zooms or moves there are none, and they follow what is shown.
 * @param {string | undefined} value
 * @returns {{ x: Pair, y: Pair } | undefined}
 */
function axesOf(value) {
  const ends = value?.split(",").map(Number) ?? [];
  const [left, right, bottom, top] = ends;
  const isSound = ends.length === 4 && ends.every((end) => Math.abs(end) < FARTHEST);
  const hasRoom = [right - left, top - bottom].every((span) => span > SPAN.least / 100);
  return isSound && hasRoom ? { x: [left, right], y: [bottom, top] } : undefined;
}

/** The kernels that the search finds, or all. */
function found() {
  const matches = matcher(search.value);
  return scene.subjects.filter(({ full_name }) => matches(full_name));
}

/** @param {number} step */
function selectNext(step) {
  const ranks = [...new Set(found().flatMap(({ rank, absence }) => (absence ? [] : [rank])))];
  const place = ranks.indexOf(selected() ?? -1);
  if (ranks.length) select(ranks[place < 0 ? 0 : (place + step + ranks.length) % ranks.length]);
}

/**
 * Ticks the switches that the address names, or else those that `isUsual` picks.
 * @param {HTMLFieldSetElement} switches
 * @param {(one: HTMLInputElement) => boolean} isUsual
 */
function tick(switches, isUsual) {
  const named = valueOf(switches.id)?.split(",");
  for (const one of switches.querySelectorAll("input")) {
    one.checked = named ? named.includes(one.value) : isUsual(one);
  }
}

function redraw() {
  const own = scene.subjects.find(({ rank }) => rank === selected())?.main_type;
  const follows = "follows" in types.dataset && valuesOf(types).includes(own ?? "");
  tick(types, (one) => (follows ? one.value === own : one.defaultChecked));
  tick(levels, () => true);
  if (plot.clientWidth === 0) return;
  const wanted = new Set(found());
  const shownTypes = checked(types);
  const shownLevels = new Set(checked(levels).map((one) => Number(one.value)));
  const onlyIntegers = shownTypes.length > 0 && shownTypes.every((one) => "integer" in one.dataset);
  const lines = scene.lines.filter(({ level, data_type }) =>
    level === null ? shownTypes.some((one) => one.value === data_type) : shownLevels.has(level),
  );
  const subjects = (onlyIntegers ? [] : scene.subjects).map((subject) => ({
    ...subject,
    isFaded: !wanted.has(subject),
    markers: subject.markers.filter(({ level }) => shownLevels.has(level)),
  }));
  const axes = axesOf(valueOf("plot"));
  if (axes) ({ x, y } = axes);
  else fit(lines, subjects);
  const worded = (/** @type {string} */ title) =>
    onlyIntegers ? title.replace("FLOP", "OP") : title;
  const titles = { x: worded(scene.titles.x), y: worded(scene.titles.y) };
  plot.replaceChildren(
    draw({ ...scene, ...area(), x, y, titles, lines, subjects, selected: selected() }),
  );
  hideTooltip();

  const absent = subjects.find(({ rank, absence }) => rank === selected() && absence);
  find("#plot-note", HTMLElement).textContent = absent
    ? `Kernel ${absent.rank} is not plotted: ${absent.absence}.`
    : onlyIntegers
      ? "Kernels are plotted only under floating-point roofs."
      : search.value.trim()
        ? `${wanted.size} of ${scene.subjects.length} found. Enter selects the next.`
        : HELP;
}

/**
 * @param {Pair} newX
 * @param {Pair} newY
 */
function look(newX, newY) {
  const value = [...newX, ...newY].map((end) => end.toFixed(5)).join();
  if (axesOf(value)) adjust({ plot: value });
}

/**
 * @param {number} factor by which the view widens
 * @param {Pair} fixed the place in the scene that stays where it is
 */
function zoom(factor, fixed) {
  const span = factor * (x[1] - x[0]);
  if (factor < 1 ? span < SPAN.least : span > SPAN.most) return;
  /** @type {(range: Pair, at: number) => Pair} */
  const scaled = ([low, high], at) => [at + factor * (low - at), at + factor * (high - at)];
  look(scaled(x, fixed[0]), scaled(y, fixed[1]));
}

/**
 * @param {number} right as a share of the view
 * @param {number} up
 */
function move(right, up) {
  /** @type {(range: Pair, share: number) => Pair} */
  const moved = ([low, high], share) => [low + share * (high - low), high + share * (high - low)];
  look(moved(x, right), moved(y, up));
}

/** @returns {Pair} the selected kernel if it is in view, else the middle */
function focus() {
  const markers = scene.subjects.find(({ rank }) => rank === selected())?.markers ?? [];
  const seen = markers.find((one) => one.x > x[0] && one.x < x[1] && one.y > y[0] && one.y < y[1]);
  return seen ? [seen.x, seen.y] : [(x[0] + x[1]) / 2, (y[0] + y[1]) / 2];
}

/** @param {Element} group */
const subjectOf = (group) => scene.subjects[Number(group.getAttribute("data-subject"))];
/** @param {Event} event */
const groupAt = ({ target }) => (target instanceof Element ? target.closest(".subject") : null);

/** @param {PointerEvent} event */
function describe(event) {
  const group = groupAt(event);
  if (!group) return hideTooltip();
  const { tag, name, rate, markers } = subjectOf(group);
  const facts = markers.flatMap(({ level, intensity }) => [
    element(
      "dt",
      { class: `level-${level}` },
      scene.levels.find(({ index }) => index === level)?.label ?? "",
    ),
    element("dd", {}, `${intensity} FLOP/B`),
  ]);
  showTooltip(
    event,
    element("b", {}, `${tag} `),
    element("code", {}, name),
    element("dl", {}, element("dt", {}, "Rate"), element("dd", {}, rate ?? ""), ...facts),
  );
}

plot.addEventListener("pointerdown", (event) => {
  if (event.button !== 0) return;
  press = { at: [event.clientX, event.clientY], moved: false, subject: groupAt(event) };
  plot.setPointerCapture(event.pointerId);
});
plot.addEventListener("pointermove", (event) => {
  if (!press) return describe(event);
  const [right, down] = [event.clientX - press.at[0], event.clientY - press.at[1]];
  if (!press.moved && Math.hypot(right, down) < SLACK) return;
  press = { ...press, at: [event.clientX, event.clientY], moved: true };
  move(-right / area().width, down / area().height);
});
plot.addEventListener("pointerup", () => {
  if (press?.subject && !press.moved) select(subjectOf(press.subject).rank);
});
plot.addEventListener("lostpointercapture", () => (press = undefined));
plot.addEventListener("pointerleave", hideTooltip);
plot.addEventListener(
  "wheel",
  (event) => {
    // A bare wheel scrolls the page. A touchpad's pinch arrives with Ctrl.
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const { left, top, width, height } = area();
    const across = x[0] + ((x[1] - x[0]) * (event.clientX - left)) / width;
    const up = y[1] - ((y[1] - y[0]) * (event.clientY - top)) / height;
    zoom(Math.exp(Math.max(-40, Math.min(40, event.deltaY)) / 120), [across, up]);
  },
  { passive: false },
);
onKeys(plot, KEYS);
onKeys(search, { enter: () => selectNext(1) });
on("click", ".zoom button", (button) => KEYS[button.getAttribute("data-key") ?? "0"]());

for (const switches of [types, levels]) {
  const known = [NONE, ...valuesOf(switches)];
  accept(switches.id, (value) => value.split(",").every((one) => known.includes(one)));
  switches.addEventListener("change", () => {
    adjust({
      [switches.id]:
        checked(switches)
          .map((one) => one.value)
          .join() || NONE,
    });
  });
}
// A page of the roofline alone has no pane for each kernel.
if (!isAccepted("kernel"))
  accept("kernel", (value) => scene.subjects.some(({ rank }) => String(rank) === value));
accept("plot", (value) => axesOf(value) !== undefined);
bindSearch("points", search, redraw);
watch(["plot", "types", "levels"], redraw);
onSelection(redraw);

for (const input of levels.querySelectorAll("input")) {
  input.after(
    svg("svg", { viewBox: "-6 -6 12 12" }, svg("path", { d: SHAPES[Number(input.value)] })),
  );
}
new ResizeObserver(redraw).observe(plot);
