// The explanation of the chosen item.

import { data, exactSize, items, label } from "./data.js";
import { find, link, make, typeset } from "./dom.js";

/** @import { Item } from "./data.js" */

const QUOTED = /`([^`]+)`/;

/** @type {(item: Item) => string} */
function extent({ kind, size, address }) {
  if (kind === "file" || kind === "archive") return `${exactSize(size)} in the output`;
  if (address === null) return "has no address";
  return size === 0 ? address : `${exactSize(size)} at ${address}`;
}

/** @type {(id: number) => HTMLElement} */
function phrase(id) {
  const [before, item, after] = data.phrases[id];
  const middle = item === null ? "" : link(items[item]);
  return make("dd", "", ...typeset(before.split(QUOTED)), middle, ...typeset(after.split(QUOTED)));
}

/** @type {(item?: Item) => void} */
export function explain(item) {
  const panel = find("why", HTMLElement);
  if (!item) return panel.replaceChildren(make("span", "quiet", "Choose anything to see why it is where it is."));
  const isSymbol = item.kind === "symbol";
  const paragraphs = [...item.why, ...((isSymbol && item.owner?.why) || [])].map((id) => data.paragraphs[id]);
  const rows = paragraphs.flatMap(([topic, phrases]) => [make("dt", "", topic), ...phrases.map(phrase)]);
  const name = isSymbol ? ["", item.name] : label(item);
  panel.replaceChildren(make("h2", "", ...typeset(name), `: ${extent(item)}`), make("dl", "", ...rows));
}
