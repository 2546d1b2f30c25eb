// Making elements. Names from users' files enter the page only as text nodes.

import { label } from "./data.js";
/** @import { Item } from "./data.js" */

/** @type {<T extends HTMLElement>(id: string, type: new () => T) => T} */
export function find(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page has no ${id}`);
  return found;
}

/**
 * @type {<K extends keyof HTMLElementTagNameMap>(tag: K, className: string, ...children: (Node | string)[]) =>
 *   HTMLElementTagNameMap[K]}
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/**
 * Replaces an element's children by a list of any length, which arguments could not pass.
 * @type {(parent: HTMLElement, children: Node[]) => HTMLElement}
 */
export function fill(parent, children) {
  parent.replaceChildren();
  for (const child of children) parent.append(child);
  return parent;
}

/**
 * The odd pieces are set as code.
 * @type {(pieces: string[]) => (Node | string)[]}
 */
export const typeset = (pieces) => pieces.map((piece, index) => (index % 2 ? make("code", "", piece) : piece));

/**
 * The choice lives in the address bar, so the Back button and shared links work.
 * @type {(item: Item, children?: (Node | string)[]) => HTMLAnchorElement}
 */
export function link(item, children = typeset(label(item))) {
  const anchor = make("a", "", ...children);
  anchor.href = `#${item.id}`;
  return anchor;
}

export function markChosenLinks() {
  for (const anchor of document.querySelectorAll("a")) anchor.classList.toggle("chosen", anchor.hash === location.hash);
}
