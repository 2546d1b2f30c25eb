// What `page.rs` puts in the page. Everything that has an explanation is an item; the first items are the sections.

/**
 * @typedef {"section" | "archive" | "file" | "input" | "symbol"} Kind
 * @typedef {{name: string, origin: string, length?: number}} Region
 * @typedef {{name: string, address: string, load_address: string, size: number, in_memory: boolean, stored: boolean,
 *   region?: number, load_region?: number}} Section
 * @typedef {[kind: Kind, name: string, size: number, address: string | null, owner: number | null, why: number[]]} Row
 *
 * @typedef {object} Data
 * @property {string} output
 * @property {string} linker
 * @property {boolean} failed
 * @property {[region: Region, used: number][]} regions
 * @property {Section[]} sections
 * @property {{address: string, size: number}[]} reserved
 * @property {{address: string, size: number, byte: number}[]} filled_gaps
 * @property {Row[]} items
 * @property {[item: number, section: number, size: number][]} parts The largest first.
 * @property {Fate[]} inputs
 * @property {[topic: string, phrases: number[], shown: number][]} paragraphs
 * @property {[before: string, item: number | null, after: string | null][]} phrases Without `after`, `before` is the link.
 * @property {[item: number, mangled: string, short: string][]} spellings For the symbols that have others.
 * @property {number[]} locals The symbols that other files may have namesakes of.
 * @property {Stacks | null} stack
 * @property {Changes | null} changes
 */

/**
 * `gains` is what would go from each region if the input were unused.
 * @typedef {[item: number, standIn: number, section: number | null, dropped: string | null,
 *   gains: [region: number | null, bytes: number][]]} Fate
 * @typedef {[bytes: number | null, label: string, detail: string, item: number | null]} Change
 * @typedef {{earlier: string, failed_gates: string[], regions: [name: string, used: number][],
 *   lists: [title: string, entries: Change[]][]}} Changes
 */

/**
 * These are as in `tsugi stack --format json`.
 * @typedef {{name: string, demangled?: string, address: string}} StackFunction
 * @typedef {{message: string, hint: string}} StackCause
 * @typedef {StackFunction & {frame: number, times: number, indirect: boolean, source?: string}} StackFrame
 * @typedef {StackFunction & {kind: "entry" | "handler" | "task", bytes: number, exception_bytes: number,
 *   limit?: number, path: StackFrame[], causes: StackCause[]}} StackRoot
 * @typedef {StackFunction & {bytes: number, times: number, priority?: number}} StackLevel
 * @typedef {{bytes: number, levels: StackLevel[], causes: StackCause[]}} Nesting
 * @typedef {{roots: StackRoot[], omitted: number, nested: Nesting | null, assumptions: string[]}} Stacks
 */

/**
 * @typedef {object} Item
 * @property {number} id
 * @property {Kind} kind
 * @property {string} name
 * @property {string} short The name, without the arguments if it is long.
 * @property {string} mangled
 * @property {number} size
 * @property {string | null} address
 * @property {Item | null} owner A symbol's input, an input's file, or a file's archive.
 * @property {number[]} why Its paragraphs.
 */

/** @type {Data} */
export const data = JSON.parse(document.getElementById("data")?.textContent ?? "");

/** @type {Item[]} */
export const items = [];
for (const [kind, name, size, address, owner, why] of data.items) {
  const names = { name, short: name, mangled: name };
  items.push({ id: items.length, kind, ...names, size, address, owner: owner === null ? null : items[owner], why });
}
for (const [id, mangled, short] of data.spellings) Object.assign(items[id], { mangled, short });

/**
 * The item itself, or the owner of that kind.
 * @type {(item: Item | null, kind: Kind) => Item | null}
 */
export const holder = (item, kind) => (item === null || item.kind === kind ? item : holder(item.owner, kind));

/**
 * The file that it is or lies in, as messages spell it: `libc.a(x.o)`.
 * @type {(item: Item) => string | undefined}
 */
export function fileName(item) {
  const file = holder(item, "file");
  return file?.owner ? `${file.owner.name}(${file.name})` : file?.name;
}

/**
 * How a sentence names it, in pieces; the odd ones are code.
 * @type {(item: Item) => string[]}
 */
export function label(item) {
  const file = fileName(item);
  if (item.kind === "file" || item.kind === "archive") return [file ?? item.name];
  return ["", item.short, file ? `${item.kind === "input" ? " of" : " in"} ${file}` : ""];
}

/**
 * Whether a section runs or is stored in a region. -1 stands for every region.
 * @type {(section: number, region: number) => boolean}
 */
export function liesIn(section, region) {
  const own = data.sections[section];
  return region < 0 || own.load_region === region || (own.in_memory && own.region === region);
}

/**
 * How each item differs from the earlier link, if there is one.
 * @type {Map<number | null, Change>}
 */
export const changeOf = new Map();
for (const [, entries] of data.changes?.lists ?? []) {
  for (const entry of entries) if (!changeOf.has(entry[3])) changeOf.set(entry[3], entry);
}

/** @type {(count: number) => string} */
export const signed = (count) => count.toLocaleString("en", { signDisplay: "exceptZero" });

/** @type {(count: number) => string} */
export const exactSize = (count) => `${count.toLocaleString("en")} ${count === 1 ? "byte" : "bytes"}`;

/** @type {(count: number) => string} */
export function roundSize(count) {
  const power = [3, 2, 1].find((power) => count >= 1024 ** power);
  return power ? `${Number((count / 1024 ** power).toFixed(1))} ${"KMG"[power - 1]}iB` : `${count} B`;
}

/** @type {(address: bigint) => string} */
export const hex = (address) => `0x${address.toString(16)}`;

const bySize = data.sections.map((_, index) => index).sort((a, b) => data.sections[b].size - data.sections[a].size);
const ranks = new Map(bySize.map((section, rank) => [section, rank]));

/**
 * A section has one hue everywhere. The golden angle keeps those of the largest sections far apart.
 * @type {(section: number, lightness: number) => string}
 */
export const colour = (section, lightness) =>
  `hsl(${(212 + 137.5 * (ranks.get(section) ?? 0)) % 360} 62% ${lightness}%)`;
