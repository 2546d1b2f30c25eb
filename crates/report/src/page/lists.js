// The list above the explanation: the results of a search, or else the ranking that is chosen.

import { data, items, label, liesIn, roundSize, signed } from "./data.js";
import {
  BATCH,
  fill,
  find,
  firstOf,
  followArrows,
  joinStops,
  link,
  make,
  markChosenLinks,
  sentence,
  stopsIn,
  typeset,
} from "./dom.js";
import { search } from "./search.js";
import { currentView, go } from "./view.js";

/**
 * @import { Change, Item } from "./data.js"
 * @import { View } from "./view.js"
 * @typedef {{caption: string, rows: HTMLElement[]}} Listing
 */

const field = find("query", HTMLInputElement);
const listChoice = find("list-choice", HTMLSelectElement);
const results = find("results", HTMLElement);

/** @type {(item: Item | undefined, words: (Node | string)[], figure: string, figureStyle?: string) => HTMLElement} */
function row(item, words, figure, figureStyle = "quiet") {
  const cells = [make("span", "", ...words), make("span", figureStyle, figure)];
  const line = item ? link(item, cells) : make("div", "", ...cells);
  line.title = cells[0].textContent;
  return make("li", "", line);
}

/** @type {(id: number, figure: string) => HTMLElement} */
const itemRow = (id, figure) => row(items[id], typeset(label(items[id])), figure);

/** @type {<T>(caption: string, entries: T[], draw: (entry: T) => HTMLElement) => Listing} */
const listing = (caption, entries, draw) => ({ caption, rows: firstOf(entries, BATCH, draw, "li") });

/** @type {(region: number, word: string) => string} */
const inRegion = (region, word) => (region < 0 ? "" : ` ${word} ${data.regions[region][0].name}`);

/** @type {(region: number) => Listing} */
function largest(region) {
  const parts = data.parts.filter(([, section]) => liesIn(section, region));
  return listing(`by own size${inRegion(region, "in")}`, parts, ([id, , size]) => itemRow(id, roundSize(size)));
}

/**
 * As `tsugi size --by if-unused`. With every region chosen, each counts where it runs.
 * @type {(region: number) => Listing}
 */
function freeing(region) {
  const candidates = data.inputs.flatMap(([, id, section, , gains]) => {
    if (section === null) return [];
    const { in_memory, region: runsIn, load_region: storedIn } = data.sections[section];
    const counted = region >= 0 ? region : ((in_memory ? (runsIn ?? storedIn) : (storedIn ?? runsIn)) ?? null);
    return gains.filter(([home]) => home === counted).map(([, bytes]) => ({ id, bytes }));
  });
  candidates.sort((a, b) => b.bytes - a.bytes);
  const caption = `what would go${inRegion(region, "from")} if it were unused`;
  return listing(caption, candidates, ({ id, bytes }) => itemRow(id, roundSize(bytes)));
}

/** @type {Record<string, string>} */
const DROPS = { collected: "unused", discarded: "discarded", duplicate: "duplicate", folded: "folded" };

/** @returns {Listing} */
function dropped() {
  const gone = data.inputs.filter(([id, , , reason]) => reason !== null && reason in DROPS && items[id].size > 0);
  gone.sort(([a], [b]) => items[b].size - items[a].size);
  const bytes = gone.reduce((sum, [id]) => sum + items[id].size, 0);
  return listing(`${gone.length.toLocaleString("en")} sections, ${roundSize(bytes)}`, gone, ([id, standIn, , reason]) =>
    itemRow(standIn, `${DROPS[reason ?? ""]}, ${roundSize(items[id].size)}`),
  );
}

/** Each kind of change starts with this many, so that the later kinds are in sight. */
const FIRST_CHANGES = 10;
/** These come last, behind the lists that name a cause. */
const SUMS = ["Totals", "Sections", "Moved"];

/** @type {(region: number) => Listing} */
function changed(region) {
  const sectionOf = new Map(data.inputs.map(([id, , section]) => [id, section]));
  /** @type {(change: Change) => boolean} What is gone, or spans regions, is listed for each. */
  const isShown = ([, , , id]) => {
    const section = id === null || items[id].kind === "section" ? id : sectionOf.get(items[id].owner?.id ?? -1);
    return section === null || section === undefined || liesIn(section, region);
  };
  /** @type {(change: Change) => HTMLElement} */
  const draw = ([bytes, name, detail, id]) => {
    const words = [...sentence(name), make("span", "quiet", ": ", ...sentence(detail))];
    return row(
      id === null ? undefined : items[id],
      words,
      bytes ? signed(bytes) : "",
      (bytes ?? 0) > 0 ? "alarm" : "relief",
    );
  };
  const lists = (data.changes?.lists ?? []).toSorted(([a], [b]) => SUMS.indexOf(a) - SUMS.indexOf(b));
  const rows = lists.flatMap(([title, all]) => {
    const entries = all.filter(isShown);
    return entries.length ? [make("li", "heading", title), ...firstOf(entries, FIRST_CHANGES, draw, "li")] : [];
  });
  return { caption: rows.length ? `in bytes${inRegion(region, "of")}` : "no difference", rows };
}

/** @type {(query: string) => Listing} */
function found(query) {
  const hits = search(query);
  return listing(`${hits.length.toLocaleString("en")} found`, hits, ({ item, offset }) => {
    const hasPlace = item.address !== null || item.kind === "file" || item.kind === "archive";
    const words = label(item).map((piece, index) => (index === 1 ? piece + (offset ?? "") : piece));
    return row(item, typeset(words), !hasPlace ? "no address" : item.size ? roundSize(item.size) : "");
  });
}

/** @type {Map<string, {title: string, list: (region: number) => Listing}>} */
const RANKINGS = new Map([
  ["largest", { title: "The largest parts", list: largest }],
  ["frees", { title: "What frees most", list: freeing }],
  ["dropped", { title: "What was dropped", list: dropped }],
]);
if (data.changes) RANKINGS.set("changed", { title: "What changed", list: changed });

/** What the list was drawn for. It keeps its place and its focus while the reader goes through it. */
let drawnFor = "";

/** @type {(view: View) => void} */
export function showList({ list, region }) {
  const [query, name] = [field.value.trim(), RANKINGS.has(list) ? list : "largest"];
  listChoice.value = query ? "" : name;
  const key = JSON.stringify(query || [name, region]);
  if (key === drawnFor) return;
  drawnFor = key;
  const { caption, rows } = query ? found(query) : (RANKINGS.get(name)?.list ?? largest)(region);
  find("count", HTMLElement).textContent = caption;
  fill(results, rows).scrollTop = 0;
  joinStops(results);
  markChosenLinks();
}

export function startLists() {
  const searching = Object.assign(new Option("Search", ""), { hidden: true });
  listChoice.append(...[...RANKINGS].map(([name, { title }]) => new Option(title, name)), searching);
  listChoice.addEventListener("change", () => {
    field.value = "";
    go({ list: listChoice.value });
    showList(currentView());
  });
  field.addEventListener("input", () => showList(currentView()));
  field.addEventListener("keydown", (event) => {
    if (event.key === "Enter") results.querySelector("a")?.click();
    if (event.key !== "ArrowDown") return;
    event.preventDefault();
    stopsIn(results)[0]?.focus();
  });
  followArrows(results, field);
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === field || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    field.focus();
    field.select();
  });
}
