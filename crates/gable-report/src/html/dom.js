// Finding and making elements. Text only ever becomes a text node, so users' text stays text.

/** @typedef {Record<string, string | number | undefined>} Attributes */

/**
 * The element that a selector must find.
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @param {ParentNode} [within]
 * @returns {T}
 */
export function find(selector, type, within = document) {
  const found = within.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`the page has no ${selector}`);
  return found;
}

/**
 * The value that the view put into the page under this id.
 * @param {string} id
 * @returns {any}
 */
export function pageData(id) {
  return JSON.parse(find(`#${id}`, HTMLScriptElement).text);
}

/**
 * @template {Element} T
 * @param {T} made
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
function filled(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) made.setAttribute(name, String(value));
  }
  made.append(...children);
  return made;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {...(Node | string)} children
 */
export function element(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {...(Node | string)} children
 */
export function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Calls `handle` for events from inside any element that matches, also one made later.
 * @template {keyof DocumentEventMap} Type
 * @param {Type} type
 * @param {string} selector
 * @param {(matched: Element, event: DocumentEventMap[Type]) => void} handle
 */
export function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const matched = event.target instanceof Element && event.target.closest(selector);
    if (matched) handle(matched, event);
  });
}

/**
 * Shows the page's tooltip beside a place in the window.
 * @param {{ clientX: number, clientY: number }} place
 * @param {...(Node | string)} children
 */
export function showTooltip({ clientX, clientY }, ...children) {
  const tooltip = find("#tooltip", HTMLElement);
  tooltip.replaceChildren(...children);
  tooltip.hidden = false;
  tooltip.style.left = "0";
  const left = Math.min(clientX + 14, innerWidth - tooltip.offsetWidth - 20);
  const below = clientY + 14;
  const fits = below + tooltip.offsetHeight < innerHeight;
  tooltip.style.left = `${Math.max(0, left)}px`;
  tooltip.style.top = `${fits ? below : Math.max(0, clientY - 14 - tooltip.offsetHeight)}px`;
}

export function hideTooltip() {
  find("#tooltip", HTMLElement).hidden = true;
}

/**
 * Runs the action that a key stands for, unless the key is part of one of the browser's shortcuts.
 * @param {HTMLElement} target
 * @param {Record<string, () => void>} actions by the key's name in lower case
 */
export function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    const key = event.key.toLowerCase();
    if (!Object.hasOwn(actions, key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[key]();
  });
}
