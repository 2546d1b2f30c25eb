// The treemap: sections, archives, files and symbols, nested. It is a canvas, since there may be a million tiles.

import { colour, data, exactSize, holder, items, label, roundSize } from "./data.js";
import { fill, find, make, typeset } from "./dom.js";

/** @import { Item } from "./data.js" */

/**
 * @typedef {{item: Item, section: number, size: number, children: Tile[], parent?: Tile}} Tile
 * @typedef {{x: number, y: number, width: number, height: number}} Box
 */

const HEADING_HEIGHT = 16;
const canvas = find("treemap", HTMLCanvasElement);

/** @type {Tile[]} */
let sectionTiles = [];
/** @type {Tile | undefined} */
let zoomed;
/** @type {Item | undefined} */
let marked;
/**
 * Each after the tile that holds it.
 * @type {[Tile, Box][]}
 */
let drawnTiles = [];

/** @type {(a: Tile, b: Tile) => number} */
const largestFirst = (a, b) => b.size - a.size;

/** @returns {Tile[]} */
function buildTiles() {
  /** @type {(item: Item, section: number, size: number, parent?: Tile) => Tile} */
  const tile = (item, section, size, parent) => {
    const made = { item, section, size, children: [], parent };
    parent?.children.push(made);
    return made;
  };
  const tops = data.sections.map((section, index) => tile(items[index], index, section.size));
  /** @type {Map<number, Tile>} */
  const groups = new Map();
  for (const [id, section, size] of data.parts) {
    let parent = tops[section];
    for (const item of [holder(items[id], "archive"), holder(items[id], "file")]) {
      if (!item) continue;
      const key = item.id * tops.length + section;
      parent = groups.get(key) ?? tile(item, section, 0, parent);
      parent.size += size;
      groups.set(key, parent);
    }
    tile(items[id], section, size, parent);
  }
  for (const group of [...tops, ...groups.values()]) group.children.sort(largestFirst);
  return tops.filter((top) => top.size > 0).sort(largestFirst);
}

/**
 * The squarified layout: a row grows along the shorter side for as long as that makes its tiles squarer.
 * What the tiles leave of `total`, such as padding, stays empty.
 * @type {(tiles: Tile[], total: number, box: Box, place: (tile: Tile, box: Box) => void) => void}
 */
function squarify(tiles, total, box, place) {
  let { x, y, width, height } = box;
  const scale = (width * height) / total;
  for (let first = 0; first < tiles.length && Math.min(width, height) > 0.5; ) {
    const side = Math.min(width, height);
    let [end, area, worst] = [first, 0, Infinity];
    for (; end < tiles.length; end++) {
      const wider = area + tiles[end].size * scale;
      const square = (wider / side) ** 2;
      const ratio = Math.max((tiles[first].size * scale) / square, square / (tiles[end].size * scale));
      if (ratio > worst) break;
      [area, worst] = [wider, ratio];
    }
    const depth = area / side;
    const isColumn = width >= height;
    let along = 0;
    for (const tile of tiles.slice(first, end)) {
      const length = (tile.size * scale) / depth;
      place(
        tile,
        isColumn
          ? { x, y: y + along, width: depth, height: length }
          : { x: x + along, y, width: length, height: depth },
      );
      along += length;
    }
    if (isColumn) [x, width] = [x + depth, width - depth];
    else [y, height] = [y + depth, height - depth];
    first = end;
  }
}

/** @type {(tile: Tile) => string} */
const shortName = ({ item }) => item.short.replace(item.kind === "file" ? /.*[/\\]/ : /^(\w+::)+(?=[^:]+::)/, "");

/** @type {(pen: CanvasRenderingContext2D, tile: Tile, box: Box) => void} */
function paint(pen, tile, box) {
  const { x, y, width, height } = box;
  if (width * height < 4) return;
  drawnTiles.push([tile, box]);
  const lightness = { section: 66, archive: 73, file: 80, input: 89, symbol: 89 }[tile.item.kind];
  pen.fillStyle = colour(tile.section, 55);
  pen.fillRect(x, y, width, height);
  pen.fillStyle = colour(tile.section, lightness);
  pen.fillRect(x + 0.5, y + 0.5, width - 1, height - 1);
  const hasText = width > 34 && height >= HEADING_HEIGHT * (tile.children.length ? 2 : 1);
  if (hasText) {
    pen.save();
    pen.beginPath();
    pen.rect(x, y, width - 3, height);
    pen.clip();
    pen.fillStyle = "#1d2330";
    pen.font = `${tile.item.kind === "section" ? "bold " : ""}11px system-ui, sans-serif`;
    // A size that is cut short would read as another number.
    const name = shortName(tile).slice(0, 300);
    const full = `${name}  ${roundSize(tile.size)}`;
    pen.fillText(pen.measureText(full).width < width - 6 ? full : name, x + 3, y + 12);
    pen.restore();
  }
  const [top, margin] = hasText ? [HEADING_HEIGHT, 2] : [0, 0];
  const inner = { x: x + margin, y: y + top, width: width - 2 * margin, height: height - top - margin };
  squarify(tile.children, tile.size, inner, (child, place) => paint(pen, child, place));
}

function drawTreemap() {
  const { width, height } = canvas.getBoundingClientRect();
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d");
  if (!pen) return;
  pen.scale(devicePixelRatio, devicePixelRatio);
  drawnTiles = [];
  const tiles = zoomed ? [zoomed] : sectionTiles;
  const total = tiles.reduce((sum, tile) => sum + tile.size, 0);
  squarify(tiles, total, { x: 0, y: 0, width, height }, (tile, box) => paint(pen, tile, box));
  [pen.strokeStyle, pen.lineWidth] = ["#1d2330", 2];
  for (const [{ item }, box] of drawnTiles) {
    if (item === marked || (marked?.kind === "input" && item.owner === marked)) {
      pen.strokeRect(box.x + 1, box.y + 1, box.width - 2, box.height - 2);
    }
  }
}

/** @type {(tile?: Tile) => Tile[]} */
const lineage = (tile) => (tile ? [...lineage(tile.parent), tile] : []);

/** @type {(tile?: Tile) => void} */
function zoom(tile) {
  zoomed = tile;
  const steps = [undefined, ...lineage(tile)].map((step) => {
    const button = make("button", "", step ? shortName(step) : "all");
    button.addEventListener("click", () => zoom(step));
    return button;
  });
  fill(find("trail", HTMLElement), tile ? steps : []);
  drawTreemap();
}

/** @type {(event: MouseEvent) => Tile | undefined} */
function tileAt({ offsetX, offsetY }) {
  /** @type {(entry: [Tile, Box]) => boolean} */
  const isHit = ([, { x, y, width, height }]) =>
    offsetX >= x && offsetX < x + width && offsetY >= y && offsetY < y + height;
  return drawnTiles.findLast(isHit)?.[0];
}

/** @type {(item?: Item) => void} */
export function markTile(item) {
  marked = item;
  drawTreemap();
}

export function startTreemap() {
  const tiles = buildTiles();
  const choice = find("region-choice", HTMLSelectElement);
  const names = ["every region", ...data.regions.map(([region]) => region.name)];
  choice.append(...names.map((name) => make("option", "", name)));
  choice.hidden = data.regions.length < 2;
  const filter = () => {
    const region = choice.selectedIndex - 1;
    sectionTiles = tiles.filter(({ section }) => {
      const own = data.sections[section];
      return region < 0 || own.load_region === region || (own.in_memory && own.region === region);
    });
    zoom();
  };
  choice.addEventListener("change", filter);
  canvas.addEventListener("mousemove", (event) => {
    const tile = tileAt(event);
    if (tile) find("pointed", HTMLElement).replaceChildren(`${exactSize(tile.size)}: `, ...typeset(label(tile.item)));
  });
  canvas.addEventListener("click", (event) => {
    const tile = tileAt(event);
    if (!tile) return;
    location.hash = `#${tile.item.id}`;
    if (tile.children.length) zoom(tile);
  });
  filter();
  new ResizeObserver(drawTreemap).observe(canvas);
}
