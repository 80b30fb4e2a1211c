// What is said under the timeline of an event or of a counter.

import { watch } from "gable/html/address.js";
import { element, find } from "gable/html/dom.js";
import { firstFrom, formatTime, formatValue } from "gable/trace/timeline/model.js";
import { packed, scene } from "gable/trace/timeline/scene.js";

/** @import { Curve, Place } from "gable/trace/timeline/model.js" */

const details = find("#timeline .details", HTMLElement);

/**
 * @param {string} amount
 * @param {string[]} facts
 * @param {string} name
 * @param {HTMLElement[]} links
 */
function say(amount, facts, name, links = []) {
  details.replaceChildren(
    element("span", { class: "strong" }, amount),
    element("span", { class: "faint" }, ` ${facts.filter(Boolean).join(" · ")}`),
    ...(links.length ? [element("nav", { class: "chain" }, ...links)] : []),
    element("code", {}, name),
  );
}

/** @param {Place | undefined} [place] the selected event, unless it is given */
export function describe(place = scene.selected) {
  if (!place) return details.replaceChildren();
  const { lane, index } = place;
  const [name, facts, links] = packed.labels[lane.labels[index]];
  const linked = place === scene.selected ? scene.linked.length : 0;
  const anchors = links.flatMap((link) => {
    const [text, href] = packed.links[link] ?? [];
    return text ? [element("a", { href }, text)] : [];
  });
  const where = [lane.group.title, lane.track].filter(Boolean).join(" · ");
  const all = [
    `at ${formatTime(lane.starts[index], 1)}`,
    where,
    facts,
    linked ? `${linked} linked` : "",
  ];
  say(formatTime(lane.ends[index] - lane.starts[index]), all, packed.names[name][0], anchors);
}

/**
 * @param {Curve} curve
 * @param {number} time
 */
export function describeReading({ title, unit, times, values, end }, time) {
  const index = firstFrom(times, time + 0.5) - 1;
  if (index < 0 || time > end) describe();
  else say(formatValue(values[index], unit), [`from ${formatTime(times[index], 1)}`], title);
}

watch(["event"], () => describe());
