// The explanation of the chosen item.

import { changeOf, data, exactSize, items, label, signed } from "./data.js";
import { fill, find, firstOf, link, make, sentence, typeset } from "./dom.js";
import { go } from "./view.js";

/**
 * @import { Item } from "./data.js"
 * @import { View } from "./view.js"
 */

const panel = find("why", HTMLElement);

/** @type {(item: Item) => string} */
function extent({ kind, size, address }) {
  if (kind === "file" || kind === "archive") return `${exactSize(size)} in the output`;
  if (address === null) return "has no address";
  return size === 0 ? address : `${exactSize(size)} at ${address}`;
}

/** @type {(id: number) => HTMLElement} */
function phrase(id) {
  const [before, item, after] = data.phrases[id];
  if (item === null) return make("dd", "", ...sentence(before));
  if (after === null) return make("dd", "", link(items[item], sentence(before)));
  return make("dd", "", ...sentence(before), link(items[item]), ...sentence(after));
}

/** @type {(item: Item) => HTMLElement[]} */
function changeRows(item) {
  const change = changeOf.get(item.id);
  if (!change) return [];
  const [bytes, , detail] = change;
  return [make("dt", "", "changed"), make("dd", "", bytes ? `${signed(bytes)}: ` : "", ...sentence(detail))];
}

/** @type {(item: Item) => HTMLElement[]} */
function explanation(item) {
  const isSymbol = item.kind === "symbol";
  const paragraphs = [...item.why, ...((isSymbol && item.owner?.why) || [])].map((id) => data.paragraphs[id]);
  const rows = paragraphs.flatMap(([topic, phrases, shown]) => [
    make("dt", "", topic),
    ...firstOf(phrases, shown, phrase, "dd"),
  ]);
  const name = isSymbol ? ["", item.name] : label(item);
  return [make("h2", "", ...typeset(name), `: ${extent(item)}`), make("dl", "", ...changeRows(item), ...rows)];
}

/** @type {(name: string) => HTMLElement[]} */
const absence = (name) => [
  make("h2", "", make("code", "", name), ": not found"),
  make("p", "quiet", "This link has nothing of that name in that place. Search may find where it went."),
];

/** @type {Item | string | undefined | null} */
let explained = null;

/** @type {(view: View) => void} */
export function explain({ item, wanted }) {
  if (explained === (item ?? wanted)) return;
  explained = item ?? wanted;
  // The link that led here is about to vanish, and the focus would go with it.
  if (panel.contains(document.activeElement)) panel.focus({ preventScroll: true });
  const hint = [make("span", "quiet", "Choose anything to see why it is where it is.")];
  fill(panel, item ? explanation(item) : wanted === undefined ? hint : absence(wanted)).scrollTop = 0;
  document.body.classList.toggle("explaining", wanted !== undefined);
}

export function startExplanations() {
  find("close", HTMLElement).addEventListener("click", () => go({ choice: "" }));
}
