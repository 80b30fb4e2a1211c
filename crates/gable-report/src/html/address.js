// The address holds what a page shows, as keys and values after its `#`. Every part of the page
// follows the address, and changes only by changing it, so Back and Forward cannot leave one behind.

/** @typedef {Record<string, string | number | undefined>} Changes undefined removes a key */

/** The key that says which page an address is of. */
const OWNER = "of";
/** Browsers refuse a page that rewrites its address in every frame. */
const WRITING_MS = 200;

const fingerprint = document.documentElement.dataset.fingerprint ?? "";
/** @type {Map<string, (value: string) => boolean>} */
const tests = new Map();
/** @type {Map<string, string>} */
const defaults = new Map();
/** @type {{ keys: string[], listener: () => void }[]} */
const watchers = [];
let state = new URLSearchParams();
/** @type {number | undefined} */
let pendingWrite;
let lastWriteMs = -Infinity;

/**
 * Lets addresses have a key, with the values that pass a test.
 * @param {string} key
 * @param {(value: string) => boolean} test
 * @param {string} [usual] its value when an address has none
 */
export function accept(key, test, usual) {
  tests.set(key, test);
  if (usual !== undefined) defaults.set(key, usual);
}

/** @param {string} key */
export function isAccepted(key) {
  return tests.has(key);
}

/** @param {string} key */
export function valueOf(key) {
  return state.get(key) ?? defaults.get(key);
}

/**
 * The whole numbers of a value such as `3,14`, or undefined if it has anything else.
 * @param {string | undefined} value
 */
export function wholeNumbers(value) {
  return value && /^\d{1,16}(,\d{1,16})*$/.test(value) ? value.split(",").map(Number) : undefined;
}

/**
 * A test for the place of one of so many things.
 * @param {number} count
 */
export function isBelow(count) {
  return (/** @type {string} */ value) => /^\d+$/.test(value) && Number(value) < count;
}

/**
 * Calls `listener` when the page opens, and whenever one of these keys changes.
 * @param {string[]} keys
 * @param {() => void} listener
 */
export function watch(keys, listener) {
  watchers.push({ keys, listener });
}

/**
 * An address of another page, or with anything that this one does not know, means the first view.
 * @param {string} hash
 */
function parse(hash) {
  const parsed = new URLSearchParams(hash.replace(/^#/, ""));
  const isOwn = (parsed.get(OWNER) ?? fingerprint) === fingerprint;
  parsed.delete(OWNER);
  const isSound = [...parsed].every(([key, value]) => tests.get(key)?.(value));
  return isOwn && isSound ? parsed : new URLSearchParams();
}

/** The address of what is shown. */
export function current() {
  const text = String(state).replaceAll("%2C", ",");
  return text ? `#${text}&${OWNER}=${fingerprint}` : "#";
}

/** @param {URLSearchParams} next */
function show(next) {
  const before = state;
  state = next;
  for (const { keys, listener } of watchers) {
    if (keys.some((key) => before.get(key) !== next.get(key))) listener();
  }
}

/** @param {"pushState" | "replaceState"} how */
function write(how) {
  clearTimeout(pendingWrite);
  pendingWrite = undefined;
  lastWriteMs = performance.now();
  try {
    history[how](null, "", current());
  } catch {
    // A key that is held down can pass the browser's limit.
    pendingWrite = setTimeout(() => write("replaceState"), WRITING_MS);
  }
}

/** @param {Changes} changes */
function changed(changes) {
  const next = new URLSearchParams(state);
  for (const [key, value] of Object.entries(changes)) {
    if (value === undefined || value === "") next.delete(key);
    else next.set(key, String(value));
  }
  return next;
}

/** @param {URLSearchParams} next */
function push(next) {
  if (String(next) === String(state)) return;
  if (pendingWrite !== undefined) write("replaceState");
  const before = state;
  // The browser notes how far the page is scrolled, so that has to come before the page changes.
  state = next;
  write("pushState");
  state = before;
  show(next);
}

/**
 * Goes to a whole address, as a link does.
 * @param {string} hash
 */
export function follow(hash) {
  push(parse(hash));
}

/**
 * A change that Back undoes.
 * @param {Changes} changes
 */
export function go(changes) {
  push(changed(changes));
}

/**
 * One of many small changes, as in panning or typing, which Back passes over.
 * @param {Changes} changes
 */
export function adjust(changes) {
  show(changed(changes));
  const waitMs = lastWriteMs + WRITING_MS - performance.now();
  if (waitMs <= 0) write("replaceState");
  else pendingWrite ??= setTimeout(() => write("replaceState"), waitMs);
}

/**
 * Keeps the text of a search box in the address.
 * @param {string} key
 * @param {HTMLInputElement} input
 * @param {() => void} listener
 */
export function bindSearch(key, input, listener) {
  accept(key, () => true);
  input.addEventListener("input", () => adjust({ [key]: input.value }));
  watch([key], () => {
    input.value = valueOf(key) ?? "";
    listener();
  });
}

/** Shows the address that the page was opened with. Every module has to have been run. */
export function begin() {
  state = parse(location.hash);
  for (const { listener } of watchers) listener();
  if (location.hash) write("replaceState");
  addEventListener("popstate", () => {
    show(parse(location.hash));
    write("replaceState");
  });
  document.documentElement.dataset.ready = "";
}
