// The flame graph: zooming into a call path, and searching for functions.

import { element, find, matcher, on, pageData } from "gable/html/dom.js";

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
 */

/** Narrower paths get no box until the graph is zoomed. */
const NARROWEST = 1 / 1500;

const { totalNs, texts, labels, paths: rows } = pageData("flame-data");
const frames = find(".flame-frames", HTMLElement);
const details = find(".flame-details", HTMLElement);
const search = find("#flame input", HTMLInputElement);

/** Depth first, under a root that stands for every sample. */
const paths = (() => {
  const label = "All samples";
  const root = { depth: 0, name: label, label, module: "", start: 0, own: 0, waiting: 0 };
  /** @type {Path[]} */
  const all = [{ ...root, total: totalNs }];
  const nextStart = [0];
  for (const [level, name, file, total, own, waiting] of rows) {
    const start = nextStart[level];
    [nextStart[level], nextStart[level + 1]] = [start + total, start];
    const names = { name: texts[name], label: labels[name], module: texts[file] ?? "" };
    all.push({ ...names, depth: level + 1, start, total, own, waiting });
  }
  return all;
})();
let focus = paths[0];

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

function draw() {
  const matches = search.value.trim() ? matcher(search.value) : () => false;
  const boxes = document.createDocumentFragment();
  let [deepest, foundNs, foundUntil] = [0, 0, 0];
  for (const [index, path] of paths.entries()) {
    const isFound = index > 0 && matches(path.name);
    // A match inside another is counted already.
    if (isFound && path.start >= foundUntil) {
      foundNs += path.total;
      foundUntil = path.start + path.total;
    }
    const left = Math.max(0, (path.start - focus.start) / focus.total);
    const right = Math.min(1, (path.start + path.total - focus.start) / focus.total);
    if (right - left < NARROWEST) continue;
    const box = element("button", { type: "button", "data-path": index }, path.label);
    box.style.cssText = `left:${100 * left}%;width:${100 * (right - left)}%;--row:${path.depth};--hue:${hue(path)}`;
    box.classList.toggle("caller", path.depth < focus.depth);
    box.classList.toggle("remark", !path.module && path.waiting <= path.total / 2);
    box.classList.toggle("found", isFound);
    boxes.append(box);
    deepest = Math.max(deepest, path.depth);
  }
  frames.style.setProperty("--rows", String(deepest + 1));
  frames.replaceChildren(boxes);
  find("#flame output", HTMLElement).textContent = search.value.trim() && amount(foundNs);
}

/** @param {Element} box */
function describe(box) {
  const { name, module, total, own, waiting } = paths[Number(box.getAttribute("data-path"))];
  const parts = [
    amount(total),
    own && `self ${amount(own)}`,
    waiting && `waiting ${amount(waiting)}`,
  ];
  details.textContent = [...parts, name, module].filter(Boolean).join(" · ");
}

on("pointerover", ".flame-frames button", describe);
on("focusin", ".flame-frames button", describe);
on("click", ".flame-frames button", (box) => {
  const index = Number(box.getAttribute("data-path"));
  focus = paths[index];
  draw();
  find(`[data-path="${index}"]`, HTMLElement, frames).focus({ preventScroll: true });
});
search.addEventListener("input", draw);
draw();
