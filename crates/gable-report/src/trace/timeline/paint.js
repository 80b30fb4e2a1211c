// Draws the timeline. The work of a frame depends on the pixels in view, not on the events:
// each lane is worked out as one line of pixels, which is then stretched to its height.

import { firstFrom, formatTime } from "gable/trace/timeline/model.js";

/** @import { Lane, Place, Row } from "gable/trace/timeline/model.js" */

export const ROW_HEIGHT = 20;
export const AXIS_HEIGHT = 24;
const NARROWEST_NAMED = 28;
const MOST_LINKS = 300;
const FONT = '11px system-ui, "Liberation Sans", sans-serif';
/** Light enough for dark text, in either theme. */
const PALETTE = [
  0x8ab4f8, 0xf6b26b, 0x8fd19e, 0xf19a9a, 0xbfa5ee, 0x7fd4d9, 0xe8d06b, 0xf0a6d2, 0xb5cf7a,
  0xa8b8cc, 0xd9b18f, 0x9fa8f5,
];
const INK = "#141922";

/**
 * @typedef {object} Scene
 * @property {Row[]} rows
 * @property {string[]} texts by label
 * @property {Uint32Array} colours by label
 * @property {Uint8Array | undefined} wanted by label, during a search
 * @property {number} from
 * @property {number} to
 * @property {number} scroll
 * @property {number} gutter the width of the titles
 * @property {Place | undefined} selected
 * @property {Place[]} linked
 */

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
 * Fills a line of pixels. Where events share a pixel, it is as solid as they cover it.
 * @param {Uint32Array} pixels
 * @param {Lane} lane
 * @param {Scene} scene
 * @returns {[label: number, left: number, right: number][]} the events wide enough for a name
 */
function shade(pixels, lane, { from, to, colours, wanted }) {
  const { starts, ends, before, labels } = lane;
  const [width, scale] = [pixels.length, pixels.length / (to - from)];
  /** @type {[number, number, number][]} */
  const wide = [];
  let index = firstFrom(ends, from);
  while (index < starts.length && starts[index] <= to) {
    const left = Math.min(width - 1, Math.max(0, Math.floor((starts[index] - from) * scale)));
    const right = Math.min(width, Math.floor((ends[index] - from) * scale));
    let [label, next, opacity] = [labels[index], index + 1, 255];
    if (right <= left) {
      next = firstFrom(ends, from + (left + 1) / scale, next);
      opacity = 130 + 125 * Math.min(1, (before[next] - before[index]) * scale);
      // A search shows its matches however small they are.
      for (let other = index + 1; wanted && !wanted[label] && other < next; other++) {
        label = labels[other];
      }
    }
    if (wanted) opacity = wanted[label] ? 255 : 36;
    const pixel = colours[label] | (opacity << 24);
    if (right - left > 1) pixels.fill(pixel, left, right - left > 4 ? right - 1 : right);
    else if (pixel >>> 24 >= pixels[left] >>> 24) pixels[left] = pixel;
    if (right - left >= NARROWEST_NAMED && opacity === 255) wide.push([label, left, right]);
    index = next;
  }
  return wide;
}

export class Painter {
  #canvas;
  #context;
  #strip = contextOf(document.createElement("canvas"));
  #width = 0;
  #height = 0;

  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.#canvas = canvas;
    this.#context = contextOf(canvas);
  }

  /**
   * @param {number} width
   * @param {number} height
   */
  resize(width, height) {
    [this.#width, this.#height] = [width, height];
    const [canvas, ratio] = [this.#canvas, devicePixelRatio];
    [canvas.width, canvas.height] = [Math.round(width * ratio), Math.round(height * ratio)];
    [canvas.style.width, canvas.style.height] = [`${width}px`, `${height}px`];
    this.#context.scale(ratio, ratio);
    Object.assign(this.#context, { font: FONT, textBaseline: "middle" });
    this.#context.imageSmoothingEnabled = false;
  }

  /** @param {Scene} scene */
  paint(scene) {
    if (this.#width <= scene.gutter) return;
    const style = getComputedStyle(this.#canvas);
    const first = Math.floor(scene.scroll / ROW_HEIGHT);
    const rows = scene.rows.slice(first, first + Math.ceil(this.#height / ROW_HEIGHT) + 1);
    const top = AXIS_HEIGHT + first * ROW_HEIGHT - scene.scroll;
    this.#box(style.backgroundColor, 0, 0, this.#width, this.#height);
    const ticks = this.#ticks(scene);
    for (const { x } of ticks) this.#box(style.outlineColor, x, 0, 1, this.#height);
    this.#lanes(scene, rows, top);
    this.#selection(scene, style.color);
    this.#titles(scene, rows, top, style);
    this.#box(style.backgroundColor, 0, 0, this.#width, AXIS_HEIGHT);
    this.#box(style.borderTopColor, 0, AXIS_HEIGHT - 1, this.#width, 1);
    for (const { x, text } of ticks) {
      this.#box(style.borderTopColor, x, 6, 1, AXIS_HEIGHT - 6);
      this.#text(style.caretColor, text, x + 4, AXIS_HEIGHT / 2, Infinity);
    }
  }

  /**
   * @param {Scene} scene
   * @param {number} time
   */
  #x({ from, to, gutter }, time) {
    const x = gutter + ((time - from) / (to - from)) * (this.#width - gutter);
    return Math.max(-1e5, Math.min(1e5, x));
  }

  /** @param {Scene} scene */
  #ticks(scene) {
    const least = Math.max(1, ((scene.to - scene.from) * 110) / (this.#width - scene.gutter));
    const decade = 10 ** Math.floor(Math.log10(least));
    const step = decade * ([1, 2, 5].find((factor) => factor * decade >= least) ?? 10);
    const first = Math.ceil(scene.from / step);
    return Array.from({ length: Math.floor(scene.to / step) - first + 1 }, (_, place) => {
      const time = (first + place) * step;
      return { x: Math.round(this.#x(scene, time)), text: formatTime(time, step) };
    });
  }

  /**
   * @param {Scene} scene
   * @param {Row[]} rows
   * @param {number} top
   */
  #lanes(scene, rows, top) {
    const [width, strip] = [this.#width - scene.gutter, this.#strip];
    const image = new ImageData(width, Math.max(1, rows.length));
    const pixels = new Uint32Array(image.data.buffer);
    const named = rows.map(({ lane }, line) =>
      lane ? shade(pixels.subarray(line * width, (line + 1) * width), lane, scene) : [],
    );
    [strip.canvas.width, strip.canvas.height] = [image.width, image.height];
    strip.putImageData(image, 0, 0);
    named.forEach((events, line) => {
      const [x, y] = [scene.gutter, top + line * ROW_HEIGHT];
      this.#context.drawImage(strip.canvas, 0, line, width, 1, x, y + 2, width, ROW_HEIGHT - 3);
      for (const [label, left, right] of events) {
        this.#text(INK, scene.texts[label], x + left + 3, y + ROW_HEIGHT / 2 + 1, right - left - 6);
      }
    });
  }

  /**
   * @param {Scene} scene
   * @param {string} colour
   */
  #selection(scene, colour) {
    if (!scene.selected) return;
    const context = this.#context;
    /** @param {Place} place */
    const boxOf = ({ row, lane, index }) => {
      const x = this.#x(scene, lane.starts[index]);
      const y = AXIS_HEIGHT + row * ROW_HEIGHT - scene.scroll;
      return { x, y, width: Math.max(1, this.#x(scene, lane.ends[index]) - x) };
    };
    const origin = boxOf(scene.selected);
    const inView = scene.linked.filter(
      ({ lane, index }) => lane.ends[index] >= scene.from && lane.starts[index] <= scene.to,
    );
    context.strokeStyle = colour;
    context.lineWidth = 1;
    context.beginPath();
    for (const { x, y, width } of inView.slice(0, MOST_LINKS).map(boxOf)) {
      context.rect(x, y + 2, width, ROW_HEIGHT - 3);
    }
    // One line, to the first at the other end, says enough; a graph has thousands.
    for (const { x, y } of scene.linked.filter(isOnOtherTrack(scene)).slice(0, 1).map(boxOf)) {
      context.moveTo(origin.x, origin.y + ROW_HEIGHT / 2);
      context.lineTo(x, y + ROW_HEIGHT / 2);
    }
    context.stroke();
    context.lineWidth = 2;
    context.strokeRect(origin.x, origin.y + 2, origin.width, ROW_HEIGHT - 3);
  }

  /**
   * @param {Scene} scene
   * @param {Row[]} rows
   * @param {number} top
   * @param {CSSStyleDeclaration} style
   */
  #titles({ gutter }, rows, top, style) {
    this.#box(style.backgroundColor, 0, 0, gutter, this.#height);
    this.#box(style.borderTopColor, gutter - 1, 0, 1, this.#height);
    rows.forEach(({ title, lane }, line) => {
      const y = top + line * ROW_HEIGHT;
      if (title) this.#box(style.outlineColor, 0, y, this.#width, lane ? 1 : ROW_HEIGHT);
      if (lane) this.#text(style.caretColor, title, 16, y + ROW_HEIGHT / 2 + 1, gutter - 20);
      else this.#text(style.color, title, 8, y + ROW_HEIGHT / 2 + 1, this.#width - 16);
    });
  }

  /**
   * @param {string} colour
   * @param {[x: number, y: number, width: number, height: number]} box
   */
  #box(colour, ...box) {
    this.#context.fillStyle = colour;
    this.#context.fillRect(...box);
  }

  /**
   * Writes as much of a text as surely fits; measuring each would take too long.
   * @param {string} colour
   * @param {string} text
   * @param {number} x
   * @param {number} y
   * @param {number} room
   */
  #text(colour, text, x, y, room) {
    const fitting = Math.floor(room / 6);
    this.#context.fillStyle = colour;
    const shown = text.length > fitting ? `${text.slice(0, fitting - 1)}…` : text;
    this.#context.fillText(shown, x, y, Math.min(room, this.#width));
  }
}

/** @param {Scene} scene */
function isOnOtherTrack({ rows, selected }) {
  return (/** @type {Place} */ place) => rows[place.row].track !== rows[selected?.row ?? 0].track;
}

/** @param {HTMLCanvasElement} canvas */
function contextOf(canvas) {
  const context = canvas.getContext("2d");
  if (!context) throw new Error("this browser cannot draw on a canvas");
  return context;
}
