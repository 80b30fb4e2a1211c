// What a folded row draws. A frame takes time for each lane, so a row keeps its lanes few.

import { eventAt, firstFrom } from "gable/trace/timeline/model.js";

/** @import { Events, Group, Lane, Place, Row } from "gable/trace/timeline/model.js" */

/** @typedef {Events & { origins: Uint32Array, indices: Uint32Array }} Merged */

/** With more lanes than this, the events of a GPU's streams are merged. */
const MOST_LANES = 8;
/** Threads run side by side, so merging gains nothing. Only so many, the busiest, are drawn. */
const MOST_THREADS = 4;

/** @type {WeakMap<Group, Merged[]>} */
const merges = new WeakMap();

/**
 * The places of some times, from the earliest to the latest. Sorting the places by their times takes
 * several times as long as sorting the times and looking each up.
 * @param {Float64Array} times
 */
function inOrder(times) {
  const sorted = times.toSorted();
  const order = new Uint32Array(times.length);
  const equalsSoFar = new Uint32Array(times.length);
  for (let place = 0, first = 0; place < times.length; place++) {
    first = firstFrom(sorted, times[place], times[place] >= times[place - 1] ? first : 0);
    order[first + equalsSoFar[first]++] = place;
  }
  return order;
}

/**
 * The same events in as few lanes as they fit in. Each keeps the place of its lane and its index there.
 * @param {Lane[]} lanes
 * @returns {Merged[]}
 */
function merge(lanes) {
  const count = lanes.reduce((sum, lane) => sum + lane.starts.length, 0);
  const starts = new Float64Array(count);
  const origins = new Uint32Array(count);
  const indices = new Uint32Array(count);
  let filled = 0;
  lanes.forEach((lane, origin) => {
    starts.set(lane.starts, filled);
    origins.fill(origin, filled, filled + lane.starts.length);
    for (let index = 0; index < lane.starts.length; index++) indices[filled++] = index;
  });
  /** @type {{ until: number, events: number[] }[]} */
  const packed = [];
  for (const event of inOrder(starts)) {
    let free = 0;
    while (free < packed.length && packed[free].until > starts[event]) free++;
    packed[free] ??= { until: 0, events: [] };
    packed[free].until = lanes[origins[event]].ends[indices[event]];
    packed[free].events.push(event);
  }
  return packed.map(({ events: { length }, events }) => {
    const merged = {
      starts: new Float64Array(length),
      ends: new Float64Array(length),
      before: new Float64Array(length + 1),
      labels: new Uint32Array(length),
      origins: new Uint32Array(length),
      indices: new Uint32Array(length),
    };
    events.forEach((event, at) => {
      const lane = lanes[origins[event]];
      merged.starts[at] = starts[event];
      merged.ends[at] = lane.ends[indices[event]];
      merged.before[at + 1] = merged.before[at] + merged.ends[at] - starts[event];
      merged.labels[at] = lane.labels[indices[event]];
      merged.origins[at] = origins[event];
      merged.indices[at] = indices[event];
    });
    return merged;
  });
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
