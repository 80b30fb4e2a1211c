// The events of the page, unpacked into arrays that can be searched by time.

/**
 * Events that do not overlap, in order. Times are nanoseconds from the start of the trace.
 * @typedef {object} Lane
 * @property {Float64Array} starts
 * @property {Float64Array} ends
 * @property {Float64Array} before the sum of the durations before each event, and of them all
 * @property {Uint32Array} labels
 * @property {Uint32Array} correlations
 * @property {number} process
 */

/**
 * A line of the timeline: a lane, or the heading of a process. A track's first lane has its title.
 * @typedef {{ title: string, track: string, lane?: Lane }} Row
 */

/** @typedef {{ row: number, lane: Lane, index: number }} Place where an event is */

/**
 * @typedef {object} Packed what `tracks.rs` writes
 * @property {[full: string, short: string][]} names
 * @property {[name: number, facts: string][]} labels
 * @property {{ title: string, start_ns: number, tracks: [string, number[]][] }[]} processes
 * @property {string} events
 */

/** @param {string} base64 */
async function unpack(base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) packed[at] = text.charCodeAt(at);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/**
 * A function that gives the next variable-length integer.
 * @param {Uint8Array} bytes
 */
function numbersOf(bytes) {
  let at = 0;
  return () => {
    let number = 0;
    // Shifts would stop at 32 bits.
    for (let scale = 1; ; scale *= 128) {
      const byte = bytes[at++];
      number += (byte & 127) * scale;
      if (byte < 128) return number;
    }
  };
}

/**
 * @param {() => number} next
 * @param {number} count
 * @param {number} origin
 * @param {number} process
 * @returns {Lane}
 */
function readLane(next, count, origin, process) {
  const [starts, ends] = [new Float64Array(count), new Float64Array(count)];
  const [labels, correlations] = [new Uint32Array(count), new Uint32Array(count)];
  const before = new Float64Array(count + 1);
  for (let index = 0; index < count; index++) {
    starts[index] = (index ? ends[index - 1] : origin) + next();
    const duration = next();
    ends[index] = starts[index] + duration;
    before[index + 1] = before[index] + duration;
    labels[index] = next();
    correlations[index] = (index ? correlations[index - 1] : 0) + next();
  }
  return { starts, ends, before, labels, correlations, process };
}

/**
 * @param {Packed} packed
 * @returns {Promise<Row[]>}
 */
export async function readRows(packed) {
  const next = numbersOf(await unpack(packed.events));
  return packed.processes.flatMap(({ title, start_ns, tracks }, process) => [
    { title, track: title },
    ...tracks.flatMap(([track, counts]) =>
      counts.map((count, depth) => ({
        title: depth ? "" : track,
        track,
        lane: readLane(next, count, start_ns, process),
      })),
    ),
  ]);
}

/**
 * The first index from `low` on whose time is at least `time`, or the length.
 * @param {Float64Array} times
 * @param {number} time
 */
export function firstFrom(times, time, low = 0) {
  let high = times.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (times[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * The event at a time, or the nearest within `slack` of it.
 * @param {Lane} lane
 * @param {number} time
 * @param {number} slack
 */
export function eventAt({ starts, ends }, time, slack) {
  const next = firstFrom(ends, time);
  const toNext = next < starts.length ? starts[next] - time : Infinity;
  const toPrevious = next > 0 ? time - ends[next - 1] : Infinity;
  if (Math.min(toNext, toPrevious) > slack) return undefined;
  return toNext <= toPrevious ? next : next - 1;
}

/**
 * The other events of the process that have this one's correlation id, earliest first.
 * @param {Row[]} rows
 * @param {Place} place
 */
export function linkedTo(rows, place) {
  const id = place.lane.correlations[place.index];
  /** @type {Place[]} */
  const linked = [];
  rows.forEach(({ lane }, row) => {
    if (id === 0 || lane?.process !== place.lane.process) return;
    for (let index = -1; (index = lane.correlations.indexOf(id, index + 1)) >= 0;) {
      if (row !== place.row || index !== place.index) linked.push({ row, lane, index });
    }
  });
  return linked.sort((a, b) => a.lane.starts[a.index] - b.lane.starts[b.index]);
}

/**
 * The earliest event that starts after `time` and has a wanted label.
 * @param {Row[]} rows
 * @param {Uint8Array} wanted
 * @param {number} time
 */
export function nextWanted(rows, wanted, time) {
  /** @type {Place | undefined} */
  let best;
  for (const [row, { lane }] of rows.entries()) {
    if (!lane) continue;
    const limit = best ? best.lane.starts[best.index] : Infinity;
    let index = firstFrom(lane.starts, time + 0.5);
    while (lane.starts[index] < limit && !wanted[lane.labels[index]]) index++;
    if (lane.starts[index] < limit) best = { row, lane, index };
  }
  return best;
}

/**
 * A time in the unit that suits it, with enough digits to show a difference of `step`.
 * @param {number} ns
 * @param {number} [step]
 */
export function formatTime(ns, step = ns / 100) {
  const power = Math.min(3, Math.max(0, Math.floor(Math.log10(Math.abs(ns) || 1) / 3)));
  const needed = Math.ceil(3 * power - Math.log10(Math.max(step, 1)) - 1e-9);
  return `${(ns / 1000 ** power).toFixed(Math.max(0, needed))} ${["ns", "µs", "ms", "s"][power]}`;
}
