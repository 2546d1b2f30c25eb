// The regions, each drawn to its own scale, with its sections and load images.

import { colour, data, exactSize, hex, items, roundSize, signed } from "./data.js";
import { fill, find, followArrows, joinStops, link, make, markChosenLinks } from "./dom.js";

/**
 * @typedef {{section: number, start: bigint, end: bigint, isImage: boolean, region?: number}} Block
 * @typedef {{name: string, origin: bigint, used: number, length?: number, blocks: Block[]}} Span
 */

const LANE_HEIGHT = 24;
/** Outside the regions, a gap larger than this and than all before it starts a new bar. */
const FAR = 0x10000n;

/** @returns {Block[]} */
function allBlocks() {
  const blocks = data.sections.flatMap((section, index) => {
    /** @type {(address: string, isImage: boolean, region?: number) => Block[]} */
    const at = (address, isImage, region) => [
      { section: index, start: BigInt(address), end: BigInt(address) + BigInt(section.size), isImage, region },
    ];
    const hasImage = section.load_region !== undefined || (section.stored && section.load_address !== section.address);
    return [
      ...(section.in_memory ? at(section.address, false, section.region) : []),
      ...(hasImage ? at(section.load_address, section.in_memory, section.load_region) : []),
    ];
  });
  return blocks.filter((block) => block.end > block.start).sort((a, b) => Number(a.start - b.start));
}

/** @returns {Span[]} */
function allSpans() {
  /** @type {Span[]} */
  const spans = data.regions.map(([region, used]) => ({ ...region, origin: BigInt(region.origin), used, blocks: [] }));
  /** @type {Span | undefined} */
  let loose;
  for (const block of allBlocks()) {
    if (block.region !== undefined) {
      spans[block.region].blocks.push(block);
      continue;
    }
    if (!loose || block.start - loose.origin > 2n * BigInt(loose.used) + FAR) {
      loose = {
        name: data.regions.length ? "outside the regions" : "memory",
        origin: block.start,
        used: 0,
        blocks: [],
      };
      spans.push(loose);
    }
    loose.used = Math.max(loose.used, Number(block.end - loose.origin));
    loose.blocks.push(block);
  }
  return spans;
}

/**
 * The reserved ranges and the filled gaps that start in a bar.
 * @type {(span: Span, scale: number) => HTMLElement[]}
 */
function betweenSections(span, scale) {
  const all = [
    ...data.reserved.map((range) => ({ ...range, style: "reserved", what: "reserved" })),
    ...data.filled_gaps.map((gap) => ({ ...gap, style: "filled", what: `filled with 0x${gap.byte.toString(16)}` })),
  ];
  return all.flatMap(({ address, size, style, what }) => {
    const start = BigInt(address);
    const offset = Number(start - span.origin);
    if (offset < 0 || offset >= scale) return [];
    const mark = make("div", `between ${style}`, what);
    mark.title = `${what}: ${exactSize(size)}, ${hex(start)} to ${hex(start + BigInt(size))}`;
    Object.assign(mark.style, { left: `${(100 * offset) / scale}%`, width: `${(100 * size) / scale}%` });
    return [mark];
  });
}

/** @type {(span: Span, scale: number) => HTMLElement} */
function bar(span, scale) {
  /** @type {(bytes: number | bigint) => string} */
  const share = (bytes) => `${(100 * Number(bytes)) / scale}%`;
  // Overlays share addresses, so each block takes the first lane that is free.
  const laneEnds = [0n];
  const blocks = span.blocks.map(({ section, start, end, isImage }) => {
    const free = laneEnds.findIndex((laneEnd) => laneEnd <= start);
    const lane = free < 0 ? laneEnds.length : free;
    laneEnds[lane] = end;
    const { name, size } = items[section];
    const block = link(items[section], [name]);
    block.className = isImage ? "block image" : "block";
    block.title = `${name}${isImage ? " (load image)" : ""}: ${exactSize(size)}, ${hex(start)} to ${hex(end)}`;
    const place = { left: share(start - span.origin), width: share(size), top: `${lane * LANE_HEIGHT}px` };
    Object.assign(block.style, place, { backgroundColor: colour(section, 76) });
    return block;
  });
  const whole = fill(make("div", "bar"), [...betweenSections(span, scale), ...blocks]);
  whole.style.height = `${laneEnds.length * LANE_HEIGHT}px`;
  if (span.length !== undefined && span.used > span.length) {
    whole.appendChild(make("div", "excess")).style.width = share(span.used - span.length);
  }
  return whole;
}

/** @type {(span: Span, showsUsedOnly: boolean) => HTMLElement} */
function drawSpan(span, showsUsedOnly) {
  const { name, origin, used, length } = span;
  const scale = Math.max(used, showsUsedOnly ? 0 : (length ?? 0));
  const fullness = length ? ` of ${roundSize(length)} (${((100 * used) / length).toFixed(1)}%)` : "";
  const [, before] = data.changes?.regions.find(([earlier]) => earlier === name) ?? [name, used];
  const caption = make(
    "div",
    "toolbar",
    make("strong", "", name),
    make("span", "", roundSize(used) + fullness),
    used === before ? "" : make("strong", used > before ? "alarm" : "relief", `${signed(used - before)} bytes`),
    length !== undefined && used > length ? make("strong", "alarm", `${exactSize(used - length)} over`) : "",
    make("code", "quiet", `${hex(origin)} to ${hex(origin + BigInt(scale))}`),
  );
  return make("div", "region", caption, used ? bar(span, scale) : "");
}

export function startRegions() {
  const spans = allSpans();
  const usedOnly = find("used-only", HTMLInputElement);
  const draw = () => {
    const drawn = spans.map((span) => drawSpan(span, usedOnly.checked));
    joinStops(fill(find("regions", HTMLElement), drawn));
    markChosenLinks();
  };
  followArrows(find("regions", HTMLElement));
  usedOnly.addEventListener("change", draw);
  draw();
}
