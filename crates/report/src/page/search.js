// Search by name or address.

import { data, fileName, hex, items } from "./data.js";

/**
 * @import { Item } from "./data.js"
 * @typedef {{item: Item, offset?: string}} Hit
 */

/** @type {string[] | undefined} */
let lowerNames;

/** @type {(item: Item) => string} */
const printedName = (item) => (item.kind === "file" && fileName(item)) || item.name;

/**
 * A map file has an archive's whole path, and the page only its name.
 * @type {(text: string) => string}
 */
const withoutArchiveFolder = (text) => text.replace(/^[^(]*[/\\](?=[^/\\(]+\()/, "");

/**
 * Exact matches come first, then symbols, then the larger.
 * @type {(query: string) => Item[]}
 */
function byName(query) {
  lowerNames ??= items.map((item) => printedName(item).toLowerCase());
  const [names, wanted] = [lowerNames, query.toLowerCase()];
  /** @type {(item: Item) => number} */
  const rank = (item) => (item.name === query || printedName(item) === query ? 0 : 2) + Number(item.kind === "input");
  // A member matches by its archive only if the query goes on to the member.
  /** @type {(item: Item) => boolean} */
  const isMeant = (item) => item.kind !== "file" || wanted.includes("(") || item.name.toLowerCase().includes(wanted);
  const found = items.filter(
    (item) =>
      (names[item.id].includes(wanted) && isMeant(item)) || item.mangled.startsWith(query) || item.short === query,
  );
  return found.sort((a, b) => rank(a) - rank(b) || Number(!a.address) - Number(!b.address) || b.size - a.size);
}

/**
 * Also takes what the page prints: `main in app.o`, `.text of libc.a(x.o)`.
 * @type {(query: string) => Item[]}
 */
function byLabel(query) {
  const [, name, file] = /^(.+) (?:in|of) (.+)$/.exec(query) ?? [];
  const inFile = file ? byName(name).filter((item) => fileName(item)?.includes(withoutArchiveFolder(file))) : [];
  return inFile.length ? inFile : byName(withoutArchiveFolder(query));
}

/** @type {(address: bigint, start: string | null, size: number) => boolean} */
const isWithin = (address, start, size) => start !== null && address >= BigInt(start) && address - BigInt(start) < size;

/**
 * As in `tsugi why`: a label without a size, as assembly code has, reaches to the next one.
 * @type {(input: Item, address: bigint) => Item[]}
 */
function symbolsAt(input, address) {
  /** @type {(item: Item) => bigint} */
  const start = (item) => BigInt(item.address ?? 0);
  const own = items.filter((item) => item.owner === input && item.address !== null && start(item) <= address);
  own.sort((a, b) => Number(start(b) - start(a)));
  const sized = own.filter((item) => isWithin(address, item.address, item.size));
  const labels = own.filter((item) => item.size === 0);
  return sized.length ? sized : labels.filter((item) => item.address === labels[0].address);
}

/**
 * What runs or is stored there, the narrowest first.
 * @type {(query: bigint) => Hit[]}
 */
function byAddress(query) {
  return data.sections.flatMap((section, index) => {
    const starts = new Set([section.in_memory ? section.address : null, section.stored ? section.load_address : null]);
    return [...starts].flatMap((start) => {
      if (!isWithin(query, start, section.size)) return [];
      const address = BigInt(section.address) + query - BigInt(start ?? 0);
      const held = data.inputs.filter((fate) => fate[2] === index).map(([id]) => items[id]);
      const inputs = held.filter((input) => isWithin(address, input.address, input.size));
      return [...inputs.flatMap((input) => [...symbolsAt(input, address), input]), items[index]].map((item) => {
        const offset = address - BigInt(item.address ?? 0);
        return { item, offset: offset ? ` + ${hex(offset)}` : undefined };
      });
    });
  });
}

/**
 * Without `0x`, digits may be an address or a part of a name. Letters alone, such as `add`, are first a name.
 * @type {(text: string) => Hit[]}
 */
export function search(text) {
  const query = text.replaceAll("`", "");
  const [, prefix, digits] = /^(0x)?([\da-f]+)$/i.exec(query) ?? [];
  const placed = digits ? byAddress(BigInt(`0x${digits}`)) : [];
  if (prefix) return placed;
  const named = byLabel(query).map((item) => ({ item }));
  return /\d/.test(query) && named[0]?.item.name !== query ? [...placed, ...named] : [...named, ...placed];
}
