// The treemap's tiles: sections, archives, files and symbols, nested, and how they share a box.

import { data, holder, items } from "./data.js";

/** @import { Item } from "./data.js" */

/**
 * @typedef {{item: Item, section: number, size: number, children: Tile[], parent?: Tile}} Tile
 * @typedef {{x: number, y: number, width: number, height: number}} Box
 */

/** @type {(a: Tile, b: Tile) => number} */
const largestFirst = (a, b) => b.size - a.size;

/** @returns {Tile[]} */
export function buildTiles() {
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
export function squarify(tiles, total, box, place) {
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
