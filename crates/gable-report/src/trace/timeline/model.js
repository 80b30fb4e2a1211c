// The events of the page, unpacked into arrays that can be searched by time.

/**
 * Events that do not overlap, in order. Times are nanoseconds from the start of the trace.
 * @typedef {object} Events
 * @property {Float64Array} starts
 * @property {Float64Array} ends
 * @property {Float64Array} before the sum of the durations before each event, and of them all
 * @property {Uint32Array} labels
 */

/** @typedef {Events & LaneFacts} Lane one depth of a stream or of a thread */

/**
 * @typedef {object} LaneFacts
 * @property {Uint32Array} correlations
 * @property {number} id its place among all lanes
 * @property {string} track the title of its stream or thread
 * @property {Group} group
 */

/**
 * Values over time. Each holds from its time until the next, and the last until `end`.
 * @typedef {{ title: string, unit: string, times: number[], values: number[], end: number }} Curve
 */

/**
 * What folds into one row.
 * @typedef {object} Group
 * @property {number} id
 * @property {string} title
 * @property {number | null} process
 * @property {boolean} isHost
 * @property {boolean} isOpenAtFirst
 * @property {Lane[][]} tracks
 * @property {Lane[]} folded its lanes in the order in which they are laid over each other
 * @property {Curve[]} curves
 */

/**
 * A line of the timeline. A curve is as high as its own row and the next.
 * @typedef {{ title: string, group: Group, isHeading: boolean, lanes: Lane[], curve?: Curve }} Row
 */

/** @typedef {{ lane: Lane, index: number }} Place where an event is */

/**
 * @typedef {object} Packed what `mod.rs` writes
 * @property {[full: string, short: string][]} names
 * @property {[name: number, facts: string, links: number[]][]} labels
 * @property {([text: string, address: string] | null)[]} links
 * @property {{ title: string, process: number | null, is_host: boolean, is_open: boolean, tracks: [string, number[]][], curves: Curve[] }[]} groups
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
 */
function readLane(next, count) {
  const [starts, ends] = [new Float64Array(count), new Float64Array(count)];
  const [labels, correlations] = [new Uint32Array(count), new Uint32Array(count)];
  const before = new Float64Array(count + 1);
  for (let index = 0; index < count; index++) {
    starts[index] = (index ? ends[index - 1] : 0) + next();
    const duration = next();
    ends[index] = starts[index] + duration;
    before[index + 1] = before[index] + duration;
    labels[index] = next();
    correlations[index] = (index ? correlations[index - 1] : 0) + next();
  }
  return { starts, ends, before, labels, correlations };
}

/**
 * @param {Packed} packed
 * @returns {Promise<Group[]>}
 */
export async function readGroups(packed) {
  const next = numbersOf(await unpack(packed.events));
  let lanes = 0;
  /** @param {Lane[]} track */
  const events = (track) => track.reduce((sum, lane) => sum + lane.starts.length, 0);
  return packed.groups.map(({ title, process, is_host, is_open, tracks, curves }, id) => {
    /** @type {Group} */
    const group = {
      id,
      title,
      process,
      isHost: is_host,
      isOpenAtFirst: is_open,
      tracks: [],
      folded: [],
      curves,
    };
    group.tracks = tracks.map(([track, counts]) =>
      counts.map((count) => ({ ...readLane(next, count), id: lanes++, track, group })),
    );
    // The busiest track lies on top, and in it the innermost events.
    group.folded = group.tracks.toSorted((a, b) => events(a) - events(b)).flat();
    return group;
  });
}

/** @param {Group} group */
export const canFold = (group) => group.folded.length > 1 || group.curves.length > 0;

/**
 * @param {Group} group
 * @param {boolean} isOpen
 * @returns {Row[]}
 */
export function rowsOf(group, isOpen) {
  const members = group.tracks.length + group.curves.length;
  const title = members > 1 ? `${group.title} (${members})` : group.title;
  if (!isOpen || !canFold(group)) return [{ title, group, isHeading: true, lanes: group.folded }];
  const row = { title: "", group, isHeading: false, lanes: [] };
  const lanes = group.tracks.flatMap((track) =>
    track.map((lane, depth) => ({ ...row, title: depth ? "" : lane.track, lanes: [lane] })),
  );
  const curves = group.curves.flatMap((curve) => {
    const scale = extentOf(curve).map((value) => formatValue(value, curve.unit));
    return [
      { ...row, title: curve.title, curve },
      { ...row, title: scale.join(" to ") },
    ];
  });
  return [{ ...row, title, isHeading: true }, ...lanes, ...curves];
}

/** @type {WeakMap<Curve, number[]>} */
const extents = new WeakMap();

/**
 * The lowest and the highest value that a curve is drawn between.
 * @param {Curve} curve
 */
export function extentOf(curve) {
  const extent =
    extents.get(curve) ??
    [Math.min, Math.max].map((pick) => curve.values.reduce((a, b) => pick(a, b), 0));
  extents.set(curve, extent);
  return extent;
}

/**
 * The first index from `low` on whose time is at least `time`, or the length.
 * @param {ArrayLike<number>} times
 * @param {number} time
 */
export function firstFrom(times, time, low = 0) {
  // Drawing asks for an index that is seldom far from `low`.
  let high = low;
  for (let stride = 1; high < times.length && times[high] < time; stride *= 4) {
    low = high + 1;
    high += stride;
  }
  high = Math.min(high, times.length);
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (times[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * The event at a time, or the nearest within `slack` of it.
 * @param {Events} lane
 * @param {number} time
 * @param {number} slack
 */
function eventIn({ starts, ends }, time, slack) {
  const next = firstFrom(ends, time);
  const toNext = next < starts.length ? starts[next] - time : Infinity;
  const toPrevious = next > 0 ? time - ends[next - 1] : Infinity;
  if (Math.min(toNext, toPrevious) > slack) return undefined;
  return toNext <= toPrevious ? next : next - 1;
}

/**
 * The topmost event at a time or, if there is none, one within `slack` of it.
 * @template {Events} Kind
 * @param {Kind[]} lanes
 * @param {number} time
 * @param {number} slack
 */
export function eventAt(lanes, time, slack) {
  for (const allowed of [0, slack]) {
    for (const lane of lanes.toReversed()) {
      const index = eventIn(lane, time, allowed);
      if (index !== undefined) return { lane, index };
    }
  }
}

/**
 * The other events of the process that have this one's correlation id, earliest first.
 * @param {Lane[]} lanes
 * @param {Place} place
 */
export function linkedTo(lanes, place) {
  const id = place.lane.correlations[place.index];
  /** @type {Place[]} */
  const linked = [];
  for (const lane of lanes) {
    if (id === 0 || lane.group.process !== place.lane.group.process) continue;
    for (let index = -1; (index = lane.correlations.indexOf(id, index + 1)) >= 0;) {
      if (lane !== place.lane || index !== place.index) linked.push({ lane, index });
    }
  }
  return linked.sort((a, b) => a.lane.starts[a.index] - b.lane.starts[b.index]);
}

/**
 * The nearest event that starts after `time`, or before it, and has a wanted label.
 * @param {Lane[]} lanes
 * @param {number} time
 * @param {1 | -1} direction
 * @param {Uint8Array} [wanted]
 */
export function nextEvent(lanes, time, direction, wanted) {
  /** @type {Place | undefined} */
  let best;
  let limit = Infinity;
  for (const lane of lanes) {
    const { starts, labels } = lane;
    let index = firstFrom(starts, time + direction / 2) - Number(direction < 0);
    while (direction * starts[index] < limit && wanted && !wanted[labels[index]])
      index += direction;
    if (direction * starts[index] < limit) {
      best = { lane, index };
      limit = direction * starts[index];
    }
  }
  return best;
}

/**
 * @param {number} value
 * @param {string} unit
 */
export function formatValue(value, unit) {
  /** @param {number} number */
  const digits = (number) => number.toLocaleString("en-US", { maximumSignificantDigits: 3 });
  if (unit !== "bytes") return `${digits(value)} ${unit}`.trim();
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, value)) / 3));
  return `${digits(value / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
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
