// Making elements. Names from users' files enter the page only as text nodes.

import { label } from "./data.js";
import { currentView, hashOf } from "./view.js";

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
 * What stands between backticks is set as code.
 * @type {(text: string) => (Node | string)[]}
 */
export const sentence = (text) => typeset(text.split(/`([^`]+)`/));

/** @type {(item: Item, children?: (Node | string)[]) => HTMLAnchorElement} */
export function link(item, children = typeset(label(item))) {
  const anchor = make("a", "", ...children);
  anchor.href = hashOf(item);
  return anchor;
}

export function markChosenLinks() {
  const { item } = currentView();
  const chosen = item && hashOf(item);
  for (const anchor of document.querySelectorAll("a")) {
    anchor.classList.toggle("chosen", anchor.getAttribute("href") === chosen);
  }
}

/** How many more entries of a list one click shows. */
export const BATCH = 100;

/**
 * The first entries of a list, and a button that puts the next ones in its place.
 * @type {<T>(entries: T[], shown: number, draw: (entry: T) => HTMLElement, tag: "li" | "dd") => HTMLElement[]}
 */
export function firstOf(entries, shown, draw, tag) {
  const drawn = entries.slice(0, shown).map(draw);
  if (entries.length <= shown) return drawn;
  const button = make("button", "more", `and ${entries.length - shown} more`);
  const last = make(tag, "", button);
  button.addEventListener("click", () => {
    const next = firstOf(entries.slice(shown), BATCH, draw, tag);
    last.replaceWith(...next);
    const arrival = next[0].querySelector("a") ?? next[0];
    // In a list that is one stop for the Tab key, the others must not become stops.
    if (tag === "li") for (const stop of next.flatMap(stopsIn)) stop.tabIndex = -1;
    if (arrival === next[0]) arrival.tabIndex = -1;
    arrival.focus({ preventScroll: true });
  });
  return [...drawn, last];
}

/** @type {(group: Element) => HTMLElement[]} */
export const stopsIn = (group) =>
  [...group.querySelectorAll("a, button, summary")].filter((stop) => stop instanceof HTMLElement);

/**
 * Makes one stop for the Tab key of a group's links. Call it whenever they have been replaced.
 * @type {(group: HTMLElement, current?: EventTarget | null) => void}
 */
export function joinStops(group, current) {
  const stops = stopsIn(group);
  const kept = stops.find((stop) => stop === current) ?? stops[0];
  for (const stop of stops) stop.tabIndex = stop === kept ? 0 : -1;
}

/**
 * Lets the arrow keys move through a group's links, and from the first to `before`.
 * @type {(group: HTMLElement, before?: HTMLElement) => void}
 */
export function followArrows(group, before) {
  group.addEventListener("focusin", (event) => joinStops(group, event.target));
  group.addEventListener("keydown", (event) => {
    // A stack's bar repeats the links of its table.
    const stops = stopsIn(group).filter((stop) => stop.checkVisibility() && !stop.matches("summary a"));
    const at = event.target instanceof HTMLElement ? stops.indexOf(event.target) : -1;
    const next = nextPlace(event, at, stops.length);
    if (next !== undefined) (next < 0 ? before : stops[next])?.focus();
  });
}

/**
 * Where a key leads in a row of things, if it is one that moves. The result may be just outside the row.
 * @type {(event: KeyboardEvent, at: number, count: number) => number | undefined}
 */
export function nextPlace(event, at, count) {
  // With these held, the arrows are the browser's Back and Forward.
  if (event.altKey || event.metaKey || event.ctrlKey) return undefined;
  /** @type {Record<string, number>} */
  const places = { ArrowDown: at + 1, ArrowRight: at + 1, ArrowUp: at - 1, ArrowLeft: at - 1, Home: 0, End: count - 1 };
  if (event.key in places) event.preventDefault();
  return places[event.key];
}
