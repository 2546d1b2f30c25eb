// The treemap. It is a canvas, since there may be a million tiles.

import { changeOf, colour, exactSize, label, liesIn, roundSize, signed } from "./data.js";
import { fill, find, make, nextPlace, typeset } from "./dom.js";
import { buildTiles, squarify } from "./tiles.js";
import { go, hashOf } from "./view.js";

/**
 * @import { Item } from "./data.js"
 * @import { Box, Tile } from "./tiles.js"
 * @import { View } from "./view.js"
 */

const HEADING_HEIGHT = 16;
const canvas = find("treemap", HTMLCanvasElement);

const allTiles = buildTiles();
/** @type {Tile[]} */
let sectionTiles = [];
/** @type {Tile | undefined} */
let zoomed;
/**
 * Where the keyboard is.
 * @type {Tile | undefined}
 */
let cursor;
/** @type {Item | undefined} */
let marked;
/**
 * Each after the tile that holds it.
 * @type {[Tile, Box][]}
 */
let drawnTiles = [];

/** @type {(tile: Tile) => string} */
const shortName = ({ item }) => item.short.replace(item.kind === "file" ? /.*[/\\]/ : /^(\w+::)+(?=[^:]+::)/, "");

/** @type {(pen: CanvasRenderingContext2D, tile: Tile, box: Box) => void} */
function paint(pen, tile, box) {
  const { x, y, width, height } = box;
  if (width * height < 4) return;
  drawnTiles.push([tile, box]);
  const lightness = { section: 66, archive: 73, file: 80, input: 89, symbol: 89 }[tile.item.kind];
  // Beside an earlier link, colour is kept for what has changed.
  pen.fillStyle = changeOf.size ? "hsl(220 12% 55%)" : colour(tile.section, 55);
  pen.fillRect(x, y, width, height);
  pen.fillStyle = changeOf.size ? `hsl(220 12% ${lightness}%)` : colour(tile.section, lightness);
  pen.fillRect(x + 0.5, y + 0.5, width - 1, height - 1);
  const [change] = changeOf.get(tile.item.id) ?? [];
  if (change && !tile.children.length) {
    pen.fillStyle = change > 0 ? "#ff3b3080" : "#00a85080";
    pen.fillRect(x + 0.5, y + 0.5, width - 1, height - 1);
  }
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
    const full = `${name}  ${roundSize(tile.size)}${change ? `  (${signed(change)})` : ""}`;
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
  const [, box] = drawnTiles.find(([tile]) => tile === cursor && canvas.matches(":focus-visible")) ?? [];
  [pen.strokeStyle, pen.lineWidth] = ["#1a56c4", 4];
  if (box) pen.strokeRect(box.x + 2, box.y + 2, box.width - 4, box.height - 4);
}

/** @type {(tile?: Tile) => Tile[]} */
const lineage = (tile) => (tile ? [...lineage(tile.parent), tile] : []);

/**
 * A tile's name in the address bar. Sections may share a name, as the parts of a divided one do.
 * @type {(tile: Tile) => string}
 */
function stepName(tile) {
  const namesakes = (tile.parent?.children ?? allTiles).filter(({ item }) => item.name === tile.item.name);
  return tile.item.name + "'".repeat(namesakes.sort((a, b) => a.item.id - b.item.id).indexOf(tile));
}

/** @type {(tile?: Tile) => string[]} */
const pathTo = (tile) => lineage(tile).map(stepName);

/**
 * As far as the names lead: a relink may have removed the rest.
 * @type {(path: string[]) => Tile | undefined}
 */
function tileOn(path) {
  /** @type {Tile | undefined} */
  let reached;
  for (const name of path) {
    const tiles = (reached?.children ?? sectionTiles).filter(
      (tile) => tile.children.length && name.startsWith(tile.item.name),
    );
    const next = tiles.find((tile) => stepName(tile) === name);
    if (!next) break;
    reached = next;
  }
  return reached;
}

/** The tiles that the arrow keys move among. */
const cursorRow = () => zoomed?.children ?? sectionTiles;

/** @type {(tile?: Tile) => void} */
function pointAt(tile) {
  if (tile) find("pointed", HTMLElement).replaceChildren(`${exactSize(tile.size)}: `, ...typeset(label(tile.item)));
}

/** @type {(view: View) => void} */
export function showTiles({ item, region, zoom }) {
  const earlier = zoomed;
  sectionTiles = allTiles.filter(({ section }) => liesIn(section, region));
  [marked, zoomed] = [item, tileOn(zoom)];
  const row = cursorRow();
  cursor = [cursor, earlier].find((tile) => tile && row.includes(tile)) ?? row[0];
  if (zoomed !== earlier) {
    const steps = [undefined, ...lineage(zoomed)].map((step) => {
      const button = make("button", "", step ? shortName(step) : "all");
      button.addEventListener("click", () => {
        canvas.focus();
        go({ zoom: pathTo(step) });
      });
      return button;
    });
    fill(find("trail", HTMLElement), zoomed ? steps : []);
    if (canvas.matches(":focus-visible")) pointAt(cursor);
  }
  drawTreemap();
}

/** @type {(event: MouseEvent) => Tile | undefined} */
function tileAt({ offsetX, offsetY }) {
  /** @type {(entry: [Tile, Box]) => boolean} */
  const isHit = ([, { x, y, width, height }]) =>
    offsetX >= x && offsetX < x + width && offsetY >= y && offsetY < y + height;
  return drawnTiles.findLast(isHit)?.[0];
}

/** @type {(tile?: Tile) => void} */
function chooseTile(tile) {
  if (tile) go({ choice: hashOf(tile.item), zoom: tile.children.length ? pathTo(tile) : undefined });
}

/** @type {(event: KeyboardEvent) => void} */
function steer(event) {
  const row = cursorRow();
  const next = nextPlace(event, cursor ? row.indexOf(cursor) : -1, row.length);
  if (next !== undefined) {
    cursor = row[next] ?? cursor;
    pointAt(cursor);
    drawTreemap();
  } else if (event.key === "Enter" || event.key === " ") {
    event.preventDefault();
    chooseTile(cursor);
  } else if (event.key === "Escape" || event.key === "Backspace") {
    go({ zoom: pathTo(zoomed?.parent) });
  }
}

export function startTreemap() {
  canvas.addEventListener("mousemove", (event) => pointAt(tileAt(event)));
  canvas.addEventListener("click", (event) => chooseTile(tileAt(event)));
  canvas.addEventListener("keydown", steer);
  canvas.addEventListener("focus", () => {
    if (canvas.matches(":focus-visible")) pointAt(cursor);
    drawTreemap();
  });
  canvas.addEventListener("blur", drawTreemap);
  new ResizeObserver(drawTreemap).observe(canvas);
}
