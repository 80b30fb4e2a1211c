// A row of the timeline as one line of pixels. The work depends on the pixels, not on the events.

import { extentOf, firstFrom } from "gable/trace/timeline/model.js";

/** @import { Curve, Events } from "gable/trace/timeline/model.js" */

/**
 * @typedef {object} Look
 * @property {number} from
 * @property {number} to
 * @property {Uint32Array} colours by label
 * @property {Uint8Array | undefined} wanted by label, during a search
 */

const NARROWEST_NAMED = 28;
const SOLID = 255;
const FADED = 36;
/** Light enough for dark text, in either theme. */
const PALETTE = [
  0x8ab4f8, 0xf6b26b, 0x8fd19e, 0xf19a9a, 0xbfa5ee, 0x7fd4d9, 0xe8d06b, 0xf0a6d2, 0xb5cf7a,
  0xa8b8cc, 0xd9b18f, 0x9fa8f5,
];

/**
 * A name always has the same colour, given as the red, green and blue bytes of a pixel.
 * @param {string} name
 */
export function colourOf(name) {
  let hash = 0x811c9dc5;
  for (let at = 0; at < name.length; at++) hash = Math.imul(hash ^ name.charCodeAt(at), 0x1000193);
  const rgb = PALETTE[(hash >>> 8) % PALETTE.length];
  return (rgb >> 16) | (rgb & 0xff00) | ((rgb & 0xff) << 16);
}

/**
 * Lays a lane over a line of pixels. Where events share a pixel, it is as solid as they cover it.
 * @param {Uint32Array} pixels
 * @param {Int32Array} owners for each pixel, the label of the wide event that shows there, or -1
 * @param {Events} lane
 * @param {Look} look
 */
function shadeLane(
  pixels,
  owners,
  { starts, ends, before, labels },
  { from, to, colours, wanted },
) {
  const width = pixels.length;
  const scale = width / (to - from);
  let index = firstFrom(ends, from);
  while (index < starts.length && starts[index] <= to) {
    const left = Math.min(width - 1, Math.max(0, Math.floor((starts[index] - from) * scale)));
    const right = Math.min(width, Math.floor((ends[index] - from) * scale));
    let label = labels[index];
    let next = index + 1;
    let opacity = SOLID;
    if (right <= left) {
      next = firstFrom(ends, from + (left + 1) / scale, next);
      opacity = 130 + 125 * Math.min(1, (before[next] - before[index]) * scale);
      // A search shows its matches however small they are.
      for (let other = index + 1; wanted && !wanted[label] && other < next; other++) {
        label = labels[other];
      }
    }
    if (wanted) opacity = wanted[label] ? SOLID : FADED;
    const pixel = colours[label] | (opacity << 24);
    const owner = right - left >= NARROWEST_NAMED && opacity === SOLID ? label : -1;
    const end = Math.max(left + 1, right - left > 4 ? right - 1 : right);
    for (let x = left; x < end; x++) {
      if (opacity < pixels[x] >>> 24) continue;
      pixels[x] = pixel;
      owners[x] = owner;
    }
    index = next;
  }
}

/**
 * Fills a line of pixels from the lanes of a row.
 * @param {Uint32Array} pixels
 * @param {Events[]} lanes
 * @param {Look} look
 * @returns {[label: number, left: number, right: number][]} the stretches with room for a name
 */
export function shade(pixels, lanes, look) {
  const owners = new Int32Array(pixels.length).fill(-1);
  for (const lane of lanes) shadeLane(pixels, owners, lane, look);
  /** @type {[number, number, number][]} */
  const named = [];
  for (let left = 0, right = 1; left < owners.length; left = right++) {
    while (right < owners.length && owners[right] === owners[left]) right++;
    if (owners[left] >= 0 && right - left >= NARROWEST_NAMED - 1)
      named.push([owners[left], left, right]);
  }
  return named;
}

/**
 * For each pixel, the highest value of a curve there, from 0 to 1; NaN where it is not known.
 * @param {Curve} curve
 * @param {number} width
 * @param {Look} look
 */
export function heights(curve, width, { from, to }) {
  const { times, values, end } = curve;
  const [lowest, highest] = extentOf(curve);
  const scale = width / (to - from);
  const all = new Float32Array(width).fill(NaN);
  for (let index = Math.max(0, firstFrom(times, from) - 1); times[index] <= to; index++) {
    const until = times[index + 1] ?? end;
    if (until < from) continue;
    const left = Math.min(width - 1, Math.max(0, Math.floor((times[index] - from) * scale)));
    const right = Math.min(width, Math.max(left + 1, Math.floor((until - from) * scale)));
    const height = (values[index] - lowest) / (highest - lowest || 1);
    for (let x = left; x < right; x++) if (!(all[x] > height)) all[x] = height;
  }
  return all;
}
