// The stacks, all drawn to one scale: each is a bar of the frames on its deepest path, and opens into a table of them.

import { data, exactSize, items } from "./data.js";
import { fill, find, followArrows, joinStops, link, make, sentence } from "./dom.js";

/**
 * @import { Item, StackCause, StackFunction, StackRoot } from "./data.js"
 * @typedef {{name: string, bytes: number, times: number, remark: string, item?: Item}} Slice
 * @typedef {{name: string, role: string, bytes: number, slices: Slice[], causes: StackCause[], limit?: number}} Stack
 */

const ROLES = { entry: "entry point", handler: "handler", task: "task" };

/** @returns {Stack[]} */
function allStacks() {
  if (!data.stack) return [];
  const symbols = new Map(items.map((item) => [`${item.address} ${item.mangled}`, item]));
  /** @type {(owner: StackFunction, bytes: number, times: number, remark: string) => Slice} */
  const slice = ({ name, demangled, address }, bytes, times, remark) => {
    const item = symbols.get(`${address} ${name}`);
    return { name: item?.short ?? demangled ?? name, bytes, times, remark, item };
  };
  /** @type {(root: StackRoot) => Stack} */
  const ofRoot = (root) => {
    const frames = root.path.map((step) => {
      const remark = [step.source, step.indirect && "calls through a pointer"].filter(Boolean).join(", ");
      return slice(step, step.frame, step.times, remark);
    });
    const name = root.kind === "handler" ? "exception frame" : "exception frame and saved context";
    const pushed = root.exception_bytes ? [{ name, bytes: root.exception_bytes, times: 1, remark: "" }] : [];
    const slices = root.kind === "handler" ? [...pushed, ...frames] : [...frames, ...pushed];
    return { ...root, name: slice(root, 0, 0, "").name, role: ROLES[root.kind], slices };
  };
  const stacks = data.stack.roots.map(ofRoot);
  const { nested } = data.stack;
  if (nested) {
    const slices = nested.levels.map((level) =>
      slice(level, level.bytes, level.times, level.priority === undefined ? "" : `priority ${level.priority}`),
    );
    stacks.splice(1, 0, { ...nested, name: "main stack", role: "interrupts nested", slices });
  }
  return stacks;
}

/** @type {(slice: Slice) => string} */
const sliceSize = ({ bytes, times }) => (times === 1 ? `${bytes}` : `${times} × ${bytes}`);

/**
 * A function has one hue in every stack.
 * @type {(name: string) => number}
 */
const hueOf = (name) => [...name].reduce((hue, letter) => (hue * 31 + letter.charCodeAt(0)) % 359, 0);

/** @type {(stack: Stack, scale: number) => HTMLElement} */
function pathBar({ slices, causes, bytes, limit }, scale) {
  /** @type {(element: HTMLElement, start: number, size: number) => HTMLElement} */
  const place = (element, start, size) => {
    Object.assign(element.style, { left: `${(100 * start) / scale}%`, width: `${(100 * size) / scale}%` });
    return element;
  };
  let depth = 0;
  const blocks = slices
    .filter((slice) => slice.bytes)
    .map((slice) => {
      const block = slice.item ? link(slice.item, [slice.name]) : make("span", "", slice.name);
      block.className = "block";
      block.title = `${slice.name}: ${sliceSize(slice)} bytes`;
      block.style.backgroundColor = slice.item ? `hsl(${hueOf(slice.name)} 62% 76%)` : "#c9ced8";
      depth += slice.bytes * slice.times;
      return place(block, depth - slice.bytes * slice.times, slice.bytes * slice.times);
    });
  if (causes.length) blocks.push(place(make("span", "endless"), bytes, scale - bytes));
  if (limit !== undefined && limit < scale) blocks.push(place(make("span", "limit"), limit, 0));
  return fill(make("span", "bar"), blocks);
}

/** @type {(stack: Stack) => HTMLElement} */
function pathTable({ slices, causes, bytes, limit }) {
  const rows = slices.map((slice) => {
    const name = make("code", "", slice.item ? link(slice.item, [slice.name]) : slice.name);
    return make("tr", "", make("td", "", sliceSize(slice)), make("td", "", name), make("td", "quiet", slice.remark));
  });
  const reasons = causes.map(({ message, hint }) =>
    make("p", "", ...sentence(message), ". Hint: ", make("code", "", hint)),
  );
  const rest = causes.length ? [make("p", "", `The rest needs ${exactSize(bytes)}.`)] : [];
  const given = limit === undefined ? [] : [make("p", "", `Its limit is ${exactSize(limit)}.`)];
  return fill(make("div", "path"), [fill(make("table", ""), rows), ...reasons, ...rest, ...given]);
}

/** @type {(stack: Stack, scale: number) => HTMLElement} */
function drawStack(stack, scale) {
  const { name, role, bytes, causes, limit } = stack;
  const isAlarming = causes.length > 0 || bytes > (limit ?? bytes);
  const title = make("span", "", make("code", "", name), " ", make("span", "quiet", role));
  title.title = name;
  const bound = make("strong", isAlarming ? "alarm" : "", causes.length ? "unbounded" : exactSize(bytes));
  const whole = make("details", "stack", make("summary", "", title, bound, pathBar(stack, scale)));
  whole.addEventListener(
    "toggle",
    () => {
      whole.append(pathTable(stack));
      joinStops(find("stacks", HTMLElement), whole.firstChild);
    },
    { once: true },
  );
  return whole;
}

export function startStacks() {
  const stacks = allStacks();
  if (!data.stack || !stacks.length) return;
  // An unbounded stack needs room to run on.
  const scale = Math.max(1, ...stacks.map(({ bytes, causes }) => bytes * (causes.length ? 1.15 : 1)));
  const { omitted, assumptions } = data.stack;
  const more = omitted ? [make("p", "quiet", `and ${omitted} more, which tsugi stack lists`)] : [];
  const clauses = assumptions.map((text) => make("li", "", ...sentence(text)));
  const assumed = make("details", "quiet", make("summary", "", "This assumes that"), make("ul", "", ...clauses));
  const drawn = stacks.map((stack) => drawStack(stack, scale));
  const whole = fill(find("stacks", HTMLElement), [...drawn, ...more, assumed]);
  whole.hidden = false;
  joinStops(whole);
  followArrows(whole);
  find("stacks-heading", HTMLElement).hidden = false;
}
