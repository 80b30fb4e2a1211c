// What a folded row draws. A frame takes time for each lane, so a row keeps its lanes few.

import { eventAt } from "gable/trace/timeline/model.js";

/** @import { Events, Group, Lane, Place, Row } from "gable/trace/timeline/model.js" */

/** @typedef {Events & { origins: Uint32Array, indices: Uint32Array }} Merged */

/** With more lanes than this, the events of a GPU's streams are merged. */
const MOST_LANES = 8;
/** Threads run side by side, so merging gains nothing. Only so many, the busiest, are drawn. */
const MOST_THREADS = 4;

/** @type {WeakMap<Group, Merged[]>} */
const merges = new WeakMap();

/**
 * Visits the events of some lanes by their starts.
 * @param {Lane[]} lanes
 * @param {(origin: number, index: number) => void} visit
 */
function inOrder(lanes, visit) {
  const next = new Uint32Array(lanes.length);
  const heads = Float64Array.from(lanes, (lane) => lane.starts[0] ?? Infinity);
  // A tournament: the lanes are its leaves, and each node has the earlier of its two children.
  const winners = new Uint32Array(2 * lanes.length).map((_, node) => node - lanes.length);
  /** @param {number} node */
  const play = (node) => {
    const left = winners[2 * node];
    const right = winners[2 * node + 1];
    winners[node] = heads[left] <= heads[right] ? left : right;
  };
  for (let node = lanes.length - 1; node > 0; node--) play(node);
  for (let origin = winners[1]; heads[origin] < Infinity; origin = winners[1]) {
    const { starts } = lanes[origin];
    visit(origin, next[origin]++);
    heads[origin] = next[origin] < starts.length ? starts[next[origin]] : Infinity;
    for (let node = (origin + lanes.length) >> 1; node > 0; node >>= 1) play(node);
  }
}

/**
 * The same events in as few lanes as they fit in. Each keeps the place of its lane and its index there.
 * @param {Lane[]} lanes
 * @returns {Merged[]}
 */
function merge(lanes) {
  /** @type {{ until: number, count: number }[]} */
  const packed = [];
  const targets = lanes.map((lane) => new Uint32Array(lane.starts.length));
  const places = lanes.map((lane) => new Uint32Array(lane.starts.length));
  inOrder(lanes, (origin, index) => {
    const { starts, ends } = lanes[origin];
    let free = 0;
    while (free < packed.length && packed[free].until > starts[index]) free++;
    if (free === packed.length) packed.push({ until: 0, count: 0 });
    packed[free].until = ends[index];
    targets[origin][index] = free;
    places[origin][index] = packed[free].count++;
  });
  const merged = packed.map(({ count }) => ({
    starts: new Float64Array(count),
    ends: new Float64Array(count),
    before: new Float64Array(count + 1),
    labels: new Uint32Array(count),
    origins: new Uint32Array(count),
    indices: new Uint32Array(count),
  }));
  lanes.forEach(({ starts, ends, labels }, origin) => {
    for (let index = 0; index < starts.length; index++) {
      const target = merged[targets[origin][index]];
      const at = places[origin][index];
      target.starts[at] = starts[index];
      target.ends[at] = ends[index];
      target.labels[at] = labels[index];
      target.origins[at] = origin;
      target.indices[at] = index;
    }
  });
  for (const { starts, ends, before } of merged) {
    for (let at = 0; at < starts.length; at++) before[at + 1] = before[at] + ends[at] - starts[at];
  }
  return merged;
}

/** @param {Row} row */
function mergedOf({ group, lanes }) {
  if (group.isHost || lanes.length <= MOST_LANES) return undefined;
  const merged = merges.get(group) ?? merge(lanes);
  merges.set(group, merged);
  return merged;
}

/**
 * @param {Row} row
 * @param {boolean} isSearched whether matches have to show in every thread
 */
function ownLanes({ group, lanes, isHeading }, isSearched) {
  if (!group.isHost || !isHeading || isSearched) return lanes;
  const tracks = [...new Set(lanes.map((lane) => lane.track))].slice(-MOST_THREADS);
  return lanes.filter((lane) => tracks.includes(lane.track));
}

/**
 * The lanes that a row is drawn from, the topmost last.
 * @param {Row} row
 * @param {boolean} isSearched
 * @returns {Events[]}
 */
export function drawnLanes(row, isSearched) {
  return mergedOf(row) ?? ownLanes(row, isSearched);
}

/**
 * The event that a row shows at a time, or within `slack` of it.
 * @param {Row} row
 * @param {boolean} isSearched
 * @param {number} time
 * @param {number} slack
 * @returns {Place | undefined}
 */
export function shownAt(row, isSearched, time, slack) {
  const merged = mergedOf(row);
  if (!merged) return eventAt(ownLanes(row, isSearched), time, slack);
  const { lane, index = 0 } = eventAt(merged, time, slack) ?? {};
  return lane && { lane: row.lanes[lane.origins[index]], index: lane.indices[index] };
}
