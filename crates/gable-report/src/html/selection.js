// The one kernel that every part of a page is showing.

/** @type {number | undefined} */
let current;
/** @type {((rank: number | undefined) => void)[]} */
const listeners = [];

/** @param {number | undefined} rank the kernel's, or undefined for all kernels together */
export function select(rank) {
  current = rank;
  for (const listener of listeners) listener(rank);
}

export function selected() {
  return current;
}

/** @param {(rank: number | undefined) => void} listener */
export function onSelection(listener) {
  listeners.push(listener);
}
