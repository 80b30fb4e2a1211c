// Draws the timeline. Each row is worked out as one line of pixels, and stretched to its height.

import { formatTime } from "gable/trace/timeline/model.js";
import { drawnLanes } from "gable/trace/timeline/overlay.js";
import { heights, shade } from "gable/trace/timeline/pixels.js";

/** @import { Lane, Place, Row } from "gable/trace/timeline/model.js" */

export const ROW_HEIGHT = 22;
export const AXIS_HEIGHT = 24;
const MOST_LINKS = 300;
const FONT = '11px system-ui, "Liberation Sans", sans-serif';
const INK = "#141922";

/**
 * @typedef {object} Scene
 * @property {Row[]} rows
 * @property {Map<Lane, number>} rowOf
 * @property {string[]} texts by label
 * @property {Uint32Array} colours by label
 * @property {Uint8Array | undefined} wanted by label, during a search
 * @property {number} from
 * @property {number} to
 * @property {number} scroll
 * @property {number} gutter the width of the titles
 * @property {Place | undefined} selected
 * @property {Place[]} linked
 * @property {number[] | undefined} range the ends of what the ruler measures
 */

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
    // A curve in the row above reaches into view.
    const first = Math.max(0, Math.floor(scene.scroll / ROW_HEIGHT) - 1);
    const rows = scene.rows.slice(first, first + Math.ceil(this.#height / ROW_HEIGHT) + 2);
    const top = AXIS_HEIGHT + first * ROW_HEIGHT - scene.scroll;
    this.#box(style.backgroundColor, 0, 0, this.#width, this.#height);
    const ticks = this.#ticks(scene);
    for (const { x } of ticks) this.#box(style.outlineColor, x, 0, 1, this.#height);
    this.#lanes(scene, rows, top);
    this.#curves(scene, rows, top, style.accentColor);
    rows.forEach(({ isHeading }, line) => {
      if (isHeading) this.#box(style.borderTopColor, 0, top + line * ROW_HEIGHT, this.#width, 1);
    });
    this.#selection(scene, style.color);
    this.#box(style.backgroundColor, 0, 0, this.#width, AXIS_HEIGHT);
    this.#box(style.borderTopColor, 0, AXIS_HEIGHT - 1, this.#width, 1);
    for (const { x, text } of ticks) {
      this.#box(style.borderTopColor, x, 6, 1, AXIS_HEIGHT - 6);
      this.#text(style.caretColor, text, x + 4, AXIS_HEIGHT / 2, Infinity);
    }
    this.#ruler(scene, style);
    this.#box(style.backgroundColor, 0, 0, scene.gutter, this.#height);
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
    const named = rows.map((row, line) => {
      const lanes = drawnLanes(row, scene.wanted !== undefined);
      return lanes.length
        ? shade(pixels.subarray(line * width, (line + 1) * width), lanes, scene)
        : [];
    });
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
    const boxOf = ({ lane, index }) => {
      const x = this.#x(scene, lane.starts[index]);
      const y = AXIS_HEIGHT + (scene.rowOf.get(lane) ?? 0) * ROW_HEIGHT - scene.scroll;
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
    const own = scene.selected.lane.track;
    for (const { x, y } of scene.linked
      .filter(({ lane }) => lane.track !== own)
      .slice(0, 1)
      .map(boxOf)) {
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
   * @param {string} colour
   */
  #curves(scene, rows, top, colour) {
    const context = this.#context;
    context.fillStyle = colour;
    context.globalAlpha = 0.6;
    context.beginPath();
    rows.forEach(({ curve }, line) => {
      if (!curve) return;
      const bottom = top + (line + 2) * ROW_HEIGHT - 2;
      const all = heights(curve, this.#width - scene.gutter, scene);
      for (let left = 0, right = 1; left < all.length; left = right++) {
        while (all[right] === all[left]) right++;
        // A known zero is a thin line, and an unknown value is nothing.
        const height = 1 + all[left] * (2 * ROW_HEIGHT - 6);
        if (height) context.rect(scene.gutter + left, bottom - height, right - left, height);
      }
    });
    context.fill();
    context.globalAlpha = 1;
  }

  /**
   * @param {Scene} scene
   * @param {CSSStyleDeclaration} style
   */
  #ruler(scene, { accentColor, backgroundColor }) {
    if (!scene.range) return;
    const [left, right] = scene.range.map((time) => Math.round(this.#x(scene, time)));
    if (right < scene.gutter || left > this.#width) return;
    this.#context.globalAlpha = 0.12;
    this.#box(accentColor, left, 0, right - left, this.#height);
    this.#context.globalAlpha = 1;
    for (const x of [left, right]) this.#box(accentColor, x, 0, 1, this.#height);
    this.#box(accentColor, left, AXIS_HEIGHT - 3, right - left, 2);
    const text = formatTime(scene.range[1] - scene.range[0]);
    const width = 6 * text.length + 14;
    const middle = (Math.max(left, scene.gutter) + Math.min(right, this.#width)) / 2;
    const x = Math.max(scene.gutter, Math.min(this.#width - width, middle - width / 2));
    this.#box(accentColor, x, 3, width, AXIS_HEIGHT - 6);
    this.#text(backgroundColor, text, x + 6, AXIS_HEIGHT / 2 + 1, width);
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

/** @param {HTMLCanvasElement} canvas */
function contextOf(canvas) {
  const context = canvas.getContext("2d");
  if (!context) throw new Error("this browser cannot draw on a canvas");
  return context;
}
