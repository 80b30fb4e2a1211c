// The roofline's behaviour: its switches, zooming and moving, hovering and selecting.

import { element, find, on, pageData, svg } from "gable/html/dom.js";
import { onSelection, select, selected } from "gable/html/selection.js";
import { MARGIN, SHAPES, draw } from "gable/roofline/drawing.js";

/** @typedef {import("gable/roofline/drawing.js").Pair} Pair */

/** @type {import("gable/roofline/drawing.js").Scene} */
const scene = pageData("scene");
const plot = find("#plot", HTMLElement);
const tooltip = find("#tooltip", HTMLElement);
const types = find("#types", HTMLFieldSetElement);
const levels = find("#levels", HTMLFieldSetElement);
/** The narrowest and widest views, in powers of ten. */
const SPAN = { least: 0.3, most: 30 };
/** A press that moves less than this many pixels is a click. */
const SLACK = 4;
const HELP = "Drag to move, hold Ctrl and scroll to zoom, click a point to select its kernel.";
/** @type {Record<string, () => void>} */
const KEYS = {
  "+": () => zoom(1 / 1.6, focus()),
  "=": () => zoom(1 / 1.6, focus()),
  "-": () => zoom(1.6, focus()),
  0: () => {
    isFitted = true;
    redraw();
  },
  ArrowLeft: () => move(-0.1, 0),
  ArrowRight: () => move(0.1, 0),
  ArrowDown: () => move(0, -0.1),
  ArrowUp: () => move(0, 0.1),
};

let { x, y } = scene;
/** Until the reader zooms or moves, the axes follow what is shown. */
let isFitted = true;
/** @type {{at: Pair, moved: boolean, subject: Element | null} | undefined} */
let press;

/** @param {HTMLFieldSetElement} switches */
const checked = (switches) => [...switches.querySelectorAll("input")].filter((one) => one.checked);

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

function redraw() {
  const shownTypes = checked(types);
  const shownLevels = new Set(checked(levels).map((one) => Number(one.value)));
  const onlyIntegers = shownTypes.length > 0 && shownTypes.every((one) => "integer" in one.dataset);
  const lines = scene.lines.filter(({ level, data_type }) =>
    level === null ? shownTypes.some((one) => one.value === data_type) : shownLevels.has(level),
  );
  const subjects = (onlyIntegers ? [] : scene.subjects).map((subject) => ({
    ...subject,
    markers: subject.markers.filter(({ level }) => shownLevels.has(level)),
  }));
  if (isFitted) fit(lines, subjects);
  const worded = (/** @type {string} */ title) =>
    onlyIntegers ? title.replace("FLOP", "OP") : title;
  const titles = { x: worded(scene.titles.x), y: worded(scene.titles.y) };
  plot.replaceChildren(
    draw({ ...scene, ...area(), x, y, titles, lines, subjects, selected: selected() }),
  );
  tooltip.hidden = true;

  const absent = subjects.find(({ rank, absence }) => rank === selected() && absence);
  find("#plot-note", HTMLElement).textContent = absent
    ? `Kernel ${absent.rank} is not plotted: ${absent.absence}.`
    : onlyIntegers
      ? "Kernels are plotted only under floating-point roofs."
      : HELP;
}

/**
 * @param {Pair} newX
 * @param {Pair} newY
 */
function look(newX, newY) {
  [x, y, isFitted] = [newX, newY, false];
  redraw();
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
  tooltip.hidden = !group;
  if (!group) return;
  const { tag, name, rate, markers } = subjectOf(group);
  const facts = markers.flatMap(({ level, intensity }) => [
    element(
      "dt",
      { class: `level-${level}` },
      scene.levels.find(({ index }) => index === level)?.label ?? "",
    ),
    element("dd", {}, `${intensity} FLOP/B`),
  ]);
  tooltip.replaceChildren(
    element("b", {}, `${tag} `),
    element("code", {}, name),
    element("dl", {}, element("dt", {}, "Rate"), element("dd", {}, rate ?? ""), ...facts),
  );
  tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 20))}px`;
  tooltip.style.top = `${Math.min(event.clientY + 14, innerHeight - tooltip.offsetHeight - 4)}px`;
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
plot.addEventListener("pointerleave", () => (tooltip.hidden = true));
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
plot.addEventListener("keydown", (event) => {
  if (!Object.hasOwn(KEYS, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  KEYS[event.key]();
});
on("click", ".zoom button", (button) => KEYS[button.getAttribute("data-key") ?? "0"]());
levels.addEventListener("change", redraw);
types.addEventListener("change", () => {
  delete types.dataset.follows;
  redraw();
});
onSelection((rank) => {
  const type = scene.subjects.find((subject) => subject.rank === rank)?.main_type;
  const switches = [...types.querySelectorAll("input")];
  if ("follows" in types.dataset && switches.some((one) => one.value === type)) {
    for (const one of switches) one.checked = one.value === type;
  }
  redraw();
});

for (const input of levels.querySelectorAll("input")) {
  input.after(
    svg("svg", { viewBox: "-6 -6 12 12" }, svg("path", { d: SHAPES[Number(input.value)] })),
  );
}
new ResizeObserver(redraw).observe(plot);
