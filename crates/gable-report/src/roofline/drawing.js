// Draws a view of the scene as SVG. The types mirror scene.rs: coordinates are powers of ten.

import { svg } from "gable/html/dom.js";

/**
 * @typedef {[number, number]} Pair
 * @typedef {{label: string, level: number | null, data_type: string | null, is_measured: boolean,
 *   height: number}} Line
 * @typedef {{level: number, x: number, y: number, intensity: string}} Marker
 * @typedef {{rank: number, tag: string, name: string, full_name: string, rate: string | null, main_type: string | null,
 *   markers: Marker[], absence: string | null, isFaded?: boolean}} Subject
 * @typedef {{titles: {x: string, y: string}, x: Pair, y: Pair, levels: {index: number, label: string}[],
 *   lines: Line[], subjects: Subject[]}} Scene
 * @typedef {Scene & {width: number, height: number, selected: number | undefined}} View
 */

export const MARGIN = { left: 68, right: 10, top: 8, bottom: 42 };
/** The marker of each level. Each fits inside the last, since they often share their place. */
export const SHAPES = [
  "M-5.5 0a5.5 5.5 0 1 0 11 0a5.5 5.5 0 1 0-11 0",
  "M-5.2 0l2.6-4.5h5.2l2.6 4.5l-2.6 4.5h-5.2z",
  "M-3.8-3.8h7.6v7.6h-7.6z",
  "M0-4.6l4.2 7.4h-8.4z",
  "M0-4.4l4 4.4l-4 4.4l-4-4.4z",
];
const LABEL = { height: 13, letter: 6.2 };
/** Only the longest kernels carry their tag, and only a few are drawn large. */
const MOST_TAGS = 12;
const CROWD = 40;

/**
 * @param {View} view
 * @param {number} x
 * @param {number} y
 * @returns {Pair} pixels from the top left of the plotting area
 */
function place({ x: [left, right], y: [bottom, top], width, height }, x, y) {
  return [(width * (x - left)) / (right - left), (height * (top - y)) / (top - bottom)];
}

/**
 * Powers of ten, and steps between them when there is room.
 * @param {Pair} range
 * @param {number} most
 */
function ticks([low, high], most) {
  const each = most / (high - low);
  const steps = each > 14 ? [1, 1.5, 2, 3, 4, 5, 6, 8] : each > 3 ? [1, 2, 5] : [1];
  const found = [];
  for (let power = Math.floor(low); power <= high; power += Math.ceil(1 / each)) {
    for (const step of steps) {
      const number = Number(`${step}e${power}`);
      const plain = number.toLocaleString("en-US", { maximumFractionDigits: 4 });
      found.push({
        at: Math.log10(number),
        label: power < -3 || power > 6 ? `${step}e${power}` : plain,
      });
    }
  }
  return found.filter(({ at }) => at >= low && at <= high);
}

/** @param {View} view */
function axes(view) {
  const { width, height, titles } = view;
  const upright = ticks(view.x, width / 60).flatMap(({ at, label }) => {
    const [x] = place(view, at, 0);
    const anchor = x > width - 20 ? "end" : "middle";
    return [
      svg("path", { d: `M${x} 0V${height}` }),
      svg("text", { x, y: height + 16, "text-anchor": anchor }, label),
    ];
  });
  const level = ticks(view.y, height / 36).flatMap(({ at, label }) => {
    const [, y] = place(view, 0, at);
    return [
      svg("path", { d: `M0 ${y}H${width}` }),
      svg("text", { x: -6, y: y + 4, "text-anchor": "end" }, label),
    ];
  });
  const title = { class: "axis-title", "text-anchor": "middle" };
  return svg(
    "g",
    { class: "axes" },
    ...upright,
    ...level,
    svg("rect", { width, height }),
    svg("text", { ...title, x: width / 2, y: height + 36 }, titles.x),
    svg(
      "text",
      { ...title, transform: `translate(${11 - MARGIN.left} ${height / 2}) rotate(-90)` },
      titles.y,
    ),
  );
}

/**
 * A diagonal rises to the highest flat roof, and a flat roof starts at the highest diagonal.
 * @param {View} view
 * @param {Line} line
 * @returns {Pair[]} its ends in pixels; none if it is out of view
 */
function ends(view, { level, height }) {
  const [[left, right], [bottom, top]] = [view.x, view.y];
  const crossing = view.lines.filter((other) => (other.level === null) !== (level === null));
  const highest = crossing.length ? Math.max(...crossing.map((other) => other.height)) : Infinity;
  if (level === null) {
    const from = Math.max(left, height - highest);
    if (from > right || height < bottom || height > top) return [];
    return [place(view, from, height), place(view, right, height)];
  }
  const from = Math.max(left, bottom - height);
  const to = Math.min(right, Math.min(top, highest) - height);
  return from < to ? [place(view, from, from + height), place(view, to, to + height)] : [];
}

/**
 * A diagonal's label moves along it when the last is in the way, and a flat roof's moves down.
 * @param {View} view
 */
function roofs(view) {
  const [lines, labels] = [svg("g"), svg("g")];
  let last = { across: Infinity, end: 0, y: -Infinity };
  for (const line of view.lines) {
    const [from, to] = ends(view, line);
    if (!from) continue;
    const kind = `roof level-${line.level ?? "none"}`;
    lines.append(
      svg("path", { class: line.is_measured ? kind : `${kind} stated`, d: `M${from}L${to}` }),
    );
    if (line.level === null) {
      last.y = Math.max(to[1] - 5, last.y + LABEL.height);
      if (last.y > to[1] - 2 && last.y < to[1] + 12) last.y = to[1] + 12;
      labels.append(
        svg("text", { class: kind, x: to[0] - 6, y: last.y, "text-anchor": "end" }, line.label),
      );
    } else {
      const angle = Math.atan2(to[1] - from[1], to[0] - from[0]);
      const across = from[1] * Math.cos(angle) - from[0] * Math.sin(angle);
      const clearOfAxis = 6 + LABEL.height * Math.min(4, Math.tan(-angle));
      const x = Math.abs(across - last.across) < LABEL.height - 2 ? last.end + 8 : clearOfAxis;
      last = { ...last, across, end: x + LABEL.letter * line.label.length };
      const transform = `translate(${from}) rotate(${(180 * angle) / Math.PI})`;
      labels.append(svg("text", { class: kind, transform, x, y: -4 }, line.label));
    }
  }
  return [lines, labels];
}

/**
 * The longest kernels are on top, and the selected one above them all.
 * @param {View} view
 */
function subjects(view) {
  const rows = view.subjects.map((subject, index) => ({
    subject,
    index,
    chosen: subject.rank === view.selected,
  }));
  rows.sort((a, b) => Number(b.chosen) - Number(a.chosen));
  /** @type {Pair[]} */
  const tagged = [];
  const groups = rows.map(({ subject, index, chosen }, order) => {
    const group = svg("g", {
      class: ["subject", chosen && "selected", subject.isFaded && "faded"]
        .filter(Boolean)
        .join(" "),
      "data-subject": index,
    });
    if (subject.markers.length === 0) return group;
    const places = subject.markers.map(({ x, y }) => place(view, x, y));
    const [xs, y] = [places.map(([x]) => x), places[0][1]];
    const end = Math.max(...xs);
    if (chosen) group.append(svg("path", { class: "link", d: `M${Math.min(...xs)} ${y}H${end}` }));
    const scale = chosen ? 1.7 : order < CROWD ? 1.2 : 0.7;
    subject.markers.forEach(({ level }, at) => {
      const transform = `translate(${places[at]}) scale(${scale})`;
      group.append(svg("path", { class: `marker level-${level}`, d: SHAPES[level], transform }));
    });
    const isFree = tagged.every(
      (other) => Math.abs(other[0] - end) > 22 || Math.abs(other[1] - y) > 11,
    );
    if (order < MOST_TAGS && isFree) {
      tagged.push([end, y]);
      group.append(svg("text", { x: end + 5 * scale, y: y + 13 * scale }, subject.tag));
    }
    return group;
  });
  return groups.reverse();
}

/** @param {View} view its width and height are those of the plotting area */
export function draw(view) {
  const { width, height } = view;
  const hasSelection = view.subjects.some(
    ({ rank, absence }) => rank === view.selected && !absence,
  );
  const area = svg(
    "svg",
    { width, height, class: hasSelection ? "has-selection" : undefined },
    ...roofs(view),
  );
  for (const group of subjects(view)) area.append(group);
  const transform = `translate(${MARGIN.left} ${MARGIN.top})`;
  return svg("svg", { width: "100%", height: "100%" }, svg("g", { transform }, axes(view), area));
}
