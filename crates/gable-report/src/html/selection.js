// The one kernel that every part of a page is showing.

import { go, valueOf, watch, wholeNumbers } from "gable/html/address.js";

/** @param {number} rank */
export function select(rank) {
  go({ kernel: rank });
}

/** Its rank, or undefined for all kernels together. */
export function selected() {
  return wholeNumbers(valueOf("kernel"))?.[0];
}

/** @param {(rank: number | undefined) => void} listener */
export function onSelection(listener) {
  watch(["kernel"], () => listener(selected()));
}
