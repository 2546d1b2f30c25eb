// What the page shows lives in the address bar, so the Back button and shared links work. Everything is named there,
// and nothing numbered, so that a link outlives a relink.

import { data, fileName, items } from "./data.js";

/** @import { Item } from "./data.js" */

const KINDS = ["symbol", "input", "file", "archive", "section"];
/** The parameters that name the chosen item. */
const CHOICE = [...KINDS, "in", "nth"];

const locals = new Set(data.locals);

/** @type {Map<string, Item[]>} */
const byOwnName = new Map();
for (const item of items) {
  const list = byOwnName.get(item.mangled);
  if (list) list.push(item);
  else byOwnName.set(item.mangled, [item]);
}

/**
 * What tells it from its namesakes. A global symbol stays itself in whichever file it is.
 * @type {(item: Item) => string | null}
 */
function scopeOf(item) {
  if (item.kind === "file") return item.owner?.name ?? null;
  return item.kind === "input" || locals.has(item.id) ? (fileName(item) ?? null) : null;
}

/** @type {(kind: string, name: string, scope: string | null) => Item[]} */
const namesakes = (kind, name, scope) =>
  (byOwnName.get(name) ?? []).filter((item) => item.kind === kind && scopeOf(item) === scope);

/** @type {(item: Item) => string} */
export function hashOf(item) {
  const scope = scopeOf(item);
  const place = namesakes(item.kind, item.mangled, scope).indexOf(item);
  const parameters = new URLSearchParams({ [item.kind]: item.mangled });
  if (scope !== null) parameters.set("in", scope);
  if (place > 0) parameters.set("nth", `${place + 1}`);
  return `#${parameters}`;
}

const overflowing = data.regions.find(([region, used]) => used > (region.length ?? used))?.[0].name;

/**
 * @typedef {object} View
 * @property {Item | undefined} item
 * @property {string | undefined} wanted The name of the chosen item, also if this link has none such.
 * @property {number} region Its index, or -1 for every region.
 * @property {string} list
 * @property {string[]} zoom The names of the tiles, from the outermost.
 */

/** @returns {View} */
export function currentView() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const kind = KINDS.find((kind) => parameters.has(kind));
  const wanted = kind ? (parameters.get(kind) ?? "") : [...parameters].find(([key]) => /^\d+$/.test(key))?.[0];
  const candidates = kind ? namesakes(kind, wanted ?? "", parameters.get("in")) : [];
  const region = parameters.get("region") ?? overflowing;
  return {
    item: candidates[Number(parameters.get("nth") ?? 1) - 1],
    wanted,
    region: data.regions.findIndex(([{ name }]) => name === region),
    list: parameters.get("list") ?? (data.changes ? "changed" : overflowing === undefined ? "largest" : "frees"),
    zoom: parameters.getAll("zoom"),
  };
}

/**
 * One step in the browser's history. What is not given stays; `choice` is an item's hash, or empty for none.
 * @type {(step: {choice?: string, region?: string, list?: string, zoom?: string[]}) => void}
 */
export function go({ choice, region, list, zoom }) {
  const parameters = new URLSearchParams(location.hash.slice(1));
  if (choice !== undefined) {
    for (const key of CHOICE) parameters.delete(key);
    for (const [key, value] of new URLSearchParams(choice.slice(1))) parameters.set(key, value);
  }
  if (region !== undefined) parameters.set("region", region);
  if (list !== undefined) parameters.set("list", list);
  if (zoom !== undefined) parameters.delete("zoom");
  for (const name of zoom ?? []) parameters.append("zoom", name);
  // Unlike a new hash, an empty one would scroll to the top.
  if (`${parameters}` !== location.hash.slice(1)) location.hash = `${parameters}` || "all";
}
