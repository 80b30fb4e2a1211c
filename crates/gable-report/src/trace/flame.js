// The flame graph: zooming into a call path, and searching for functions.

import { accept, adjust, bindSearch, go, isBelow, valueOf, watch } from "gable/html/address.js";
import { element, find, hideTooltip, on, onKeys, pageData, showTooltip } from "gable/html/dom.js";
import { matcher } from "gable/html/matching.js";

/**
 * @typedef {object} Path
 * @property {number} depth
 * @property {string} name
 * @property {string} label
 * @property {string} module
 * @property {number} start Where it begins along the whole graph, in nanoseconds.
 * @property {number} total
 * @property {number} own
 * @property {number} waiting
 * @property {number[]} callees Their places among the paths.
 */

/** @typedef {{ index: number, row: number, left: number, right: number, skipped: number }} Box */

/** Narrower paths get no box until the graph is zoomed. */
const NARROWEST = 1 / 1500;
/** A frame only passes its time on if one callee has this share of it. */
const PASSED_ON = 0.99;
/** So many such frames in a row, or more, become one box. */
const SHORTEST_RUN = 4;

const { totalNs, texts, labels, paths: rows } = pageData("flame-data");
const frames = find(".flame-frames", HTMLElement);
const everyFrame = find("#flame [type=checkbox]", HTMLInputElement);
const reset = find("#flame .reset", HTMLButtonElement);
const search = find("#flame input", HTMLInputElement);

/** Depth first, under a root that stands for every sample. */
const paths = (() => {
  const label = "All samples";
  const root = { depth: 0, name: label, label, module: "", start: 0, own: 0, waiting: 0 };
  /** @type {Path[]} */
  const all = [{ ...root, total: totalNs, callees: [] }];
  const callers = [all[0]];
  const nextStart = [0];
  for (const [level, name, file, total, own, waiting] of rows) {
    const start = nextStart[level];
    [nextStart[level], nextStart[level + 1]] = [start + total, start];
    const names = { name: texts[name], label: labels[name], module: texts[file] ?? "" };
    const path = { ...names, depth: level + 1, start, total, own, waiting, callees: [] };
    callers[level].callees.push(all.length);
    callers[level + 1] = path;
    all.push(path);
  }
  return all;
})();
/** @type {Box[]} */
let boxes = [];

/** @param {number} ns */
function amount(ns) {
  const time = ns < 999.5e6 ? `${(ns / 1e6).toPrecision(3)} ms` : `${(ns / 1e9).toFixed(2)} s`;
  const share = (100 * ns) / totalNs;
  return `${share > 0 && share < 0.05 ? "<0.1" : share.toFixed(1)}% (${time})`;
}

/**
 * Warm for running, one shade to a library, and blue for waiting.
 * @param {Path} path
 */
function hue({ module, waiting, total }) {
  const hash = [...module].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 9973, 0);
  return waiting > total / 2 ? 205 : 8 + (hash % 48);
}

/**
 * The boxes of the paths that are wide enough under the focus, row by row.
 * @param {Path} focus
 * @param {(path: Path) => boolean} isFound
 */
function layOut(focus, isFound) {
  /** @param {number} index */
  const place = (index) => {
    const { start, total } = paths[index];
    const left = Math.max(0, (start - focus.start) / focus.total);
    return { index, left, right: Math.min(1, (start + total - focus.start) / focus.total) };
  };
  /** @param {number} index */
  const callees = (index) =>
    paths[index].callees.map(place).filter(({ left, right }) => right - left >= NARROWEST);
  /** @type {Box[]} */
  const all = [{ ...place(0), row: 0, skipped: 0 }];
  // The list grows while it is gone through, which no depth of recursion can overflow.
  for (const { index, row, left, right, skipped } of all) {
    const run = [];
    for (let last = index; !everyFrame.checked && !skipped;) {
      const [only, second] = callees(last);
      if (!only || second || only.right - only.left < PASSED_ON * (right - left)) break;
      run.push(only);
      last = only.index;
      if (paths[last] === focus || isFound(paths[last])) break;
    }
    // The last of a run is where something happens, so it and its caller keep their boxes.
    if (run.length - 2 >= SHORTEST_RUN)
      all.push({ ...run[run.length - 3], row: row + 1, skipped: run.length - 2 });
    else for (const callee of callees(index)) all.push({ ...callee, row: row + 1, skipped: 0 });
  }
  return all;
}

function draw() {
  const focus = paths[Number(valueOf("focus") ?? 0)];
  const matches = search.value.trim() ? matcher(search.value) : () => false;
  const found = new Set(paths.slice(1).filter((path) => matches(path.name)));
  let foundNs = 0;
  let foundUntil = 0;
  for (const { start, total } of found) {
    // A match inside another is counted already.
    if (start < foundUntil) continue;
    foundNs += total;
    foundUntil = start + total;
  }
  everyFrame.checked = valueOf("frames") === "all";
  reset.disabled = focus === paths[0] && !search.value;
  boxes = layOut(focus, (path) => found.has(path));
  const hadFocus = frames.contains(document.activeElement);
  const buttons = document.createDocumentFragment();
  for (const [place, { index, row, left, right, skipped }] of boxes.entries()) {
    const path = paths[index];
    const attributes = { type: "button", "data-box": place, tabindex: path === focus ? 0 : -1 };
    const box = element("button", attributes, skipped ? `${skipped} more frames` : path.label);
    box.style.cssText = `left:${100 * left}%;width:${100 * (right - left)}%;--row:${row};--hue:${hue(path)}`;
    box.classList.toggle("caller", path.depth < focus.depth);
    box.classList.toggle("remark", skipped > 0 || (!path.module && path.waiting <= path.total / 2));
    box.classList.toggle("found", found.has(path));
    buttons.append(box);
  }
  frames.style.setProperty("--rows", String((boxes.at(-1)?.row ?? 0) + 1));
  frames.replaceChildren(buttons);
  if (hadFocus) find("[tabindex='0']", HTMLElement, frames).focus();
  hideTooltip();
  find("#flame output", HTMLElement).textContent = search.value.trim() && amount(foundNs);
}

/** @param {Element | null} button */
const boxOf = (button) => boxes[Number(button?.getAttribute("data-box"))];

/**
 * @param {Element} button
 * @param {{ clientX: number, clientY: number }} place
 */
function describe(button, place) {
  const { index, skipped } = boxOf(button);
  const { name, module, total, own, waiting } = paths[index];
  if (skipped)
    return showTooltip(place, "These frames only pass their time on. Click to see them.");
  const facts = [
    ["With callees", amount(total)],
    ["Self", own ? amount(own) : ""],
    ["Waiting", waiting ? amount(waiting) : ""],
    ["In", module],
  ];
  const known = facts.filter(([, text]) => text);
  const list = known.flatMap(([label, text]) => [
    element("dt", {}, label),
    element("dd", {}, text),
  ]);
  showTooltip(place, element("code", {}, name), element("dl", {}, ...list));
}

/**
 * Moves the keyboard's focus to another box.
 * @param {(own: Box) => number} placeOf
 */
function move(placeOf) {
  const next = frames.children[placeOf(boxOf(document.activeElement))];
  if (next instanceof HTMLElement) next.focus();
}

/** @param {number} step */
const inRow = (step) => (/** @type {Box} */ own) =>
  boxes.findIndex(
    ({ row, left, right }) =>
      row === own.row + step && left < own.right - 1e-9 && right > own.left + 1e-9,
  );
/** @param {number} step */
const beside = (step) => (/** @type {Box} */ own) => {
  const place = boxes.indexOf(own) + step;
  return boxes[place]?.row === own.row ? place : -1;
};
const showAll = () => go({ focus: undefined, functions: undefined });

on("pointermove", ".flame-frames button", describe);
on("focusin", ".flame-frames button:focus-visible", (button) => {
  const { left, bottom } = button.getBoundingClientRect();
  describe(button, { clientX: left, clientY: bottom });
});
for (const type of ["pointerleave", "focusout"]) frames.addEventListener(type, hideTooltip);
on("click", ".flame-frames button", (button) => {
  const { index, skipped } = boxOf(button);
  go(skipped ? { frames: "all" } : { focus: index || undefined });
});
onKeys(frames, {
  arrowup: () => move(inRow(-1)),
  arrowdown: () => move(inRow(1)),
  arrowleft: () => move(beside(-1)),
  arrowright: () => move(beside(1)),
  escape: showAll,
});
reset.addEventListener("click", showAll);
everyFrame.addEventListener("change", () =>
  adjust({ frames: everyFrame.checked ? "all" : undefined }),
);
accept("focus", (value) => isBelow(paths.length)(value) && paths[Number(value)].total > 0);
accept("frames", (value) => value === "all");
bindSearch("functions", search, draw);
watch(["focus", "frames"], draw);
watch(["view", "focus"], () =>
  frames.querySelector("[tabindex='0']")?.scrollIntoView({ block: "nearest" }),
);
