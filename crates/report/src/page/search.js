// Search by name or address. With no query it lists the largest parts.

import { data, items, label, roundSize } from "./data.js";
import { fill, find, link, make, markChosenLinks, typeset } from "./dom.js";

/** @import { Item } from "./data.js" */

const MAX_RESULTS = 100;

/** @type {string[] | undefined} */
let lowerNames;

/**
 * Exact matches come first, then symbols, then the larger.
 * @type {(query: string) => Item[]}
 */
function byName(query) {
  lowerNames ??= items.map((item) => item.name.toLowerCase());
  const [names, wanted] = [lowerNames, query.toLowerCase()];
  /** @type {(item: Item) => number} */
  const rank = (item) => (item.name === query ? 0 : 2) + Number(item.kind === "input");
  const found = items.filter((item) => names[item.id].includes(wanted) || item.mangled.startsWith(query));
  return found.sort((a, b) => rank(a) - rank(b) || Number(!a.address) - Number(!b.address) || b.size - a.size);
}

/**
 * What runs or is stored there, the narrowest first.
 * @type {(query: bigint) => Item[]}
 */
function byAddress(query) {
  /** @type {(address: bigint, start: string | null, size: number) => boolean} */
  const isWithin = (address, start, size) =>
    start !== null && address >= BigInt(start) && address - BigInt(start) < size;
  const found = data.sections.flatMap((section, index) => {
    const starts = new Set([section.in_memory ? section.address : null, section.stored ? section.load_address : null]);
    return [...starts].flatMap((start) => {
      if (!isWithin(query, start, section.size)) return [];
      const address = BigInt(section.address) + query - BigInt(start ?? 0);
      const held = data.parts.filter((part) => part[1] === index).map(([id]) => items[id]);
      return [...held.filter((item) => isWithin(address, item.address, item.size)), items[index]];
    });
  });
  return found.sort((a, b) => Number(b.kind === "symbol") - Number(a.kind === "symbol") || a.size - b.size);
}

/** @type {(item: Item) => HTMLElement} */
function result(item) {
  const hasPlace = item.address !== null || item.kind === "file" || item.kind === "archive";
  const size = make("span", "quiet", hasPlace ? roundSize(item.size) : "no address");
  return make("li", "", link(item, [make("span", "", ...typeset(label(item))), size]));
}

export function startSearch() {
  const field = find("query", HTMLInputElement);
  const results = find("results", HTMLElement);
  const search = () => {
    const query = field.value.trim();
    const largest = () => data.parts.slice(0, MAX_RESULTS).map(([id]) => items[id]);
    const found = query === "" ? largest() : /^0x[\da-f]+$/i.test(query) ? byAddress(BigInt(query)) : byName(query);
    const cut = found.length > MAX_RESULTS ? `; the first ${MAX_RESULTS}:` : "";
    const count = `${found.length.toLocaleString("en")} found${cut}`;
    find("count", HTMLElement).textContent = query === "" ? "The largest parts" : count;
    fill(results, found.slice(0, MAX_RESULTS).map(result)).scrollTop = 0;
    markChosenLinks();
  };
  field.addEventListener("input", search);
  field.addEventListener("keydown", (event) => {
    if (event.key === "Enter") results.querySelector("a")?.click();
  });
  search();
}
