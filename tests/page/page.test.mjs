// Opens the pages of real links in Chromium, and uses them as a person would.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

/** @import { Page } from "playwright-core" */

const { TSUGI = "tsugi", SCRATCH = "target/tmp/page", CHROMIUM = "chromium" } = process.env;
rmSync(SCRATCH, { recursive: true, force: true });
mkdirSync(SCRATCH, { recursive: true });

/** @type {(program: string, ...words: string[]) => string} */
const run = (program, ...words) => execFileSync(program, words, { cwd: SCRATCH, encoding: "utf8" });

/** @type {(name: string, section: string, size: number, ...uses: string[]) => string} */
const part = (name, section, size, ...uses) =>
  `.section "${section}", "a${section.startsWith(".data") ? "w" : ""}"\n.globl "${name}"\n` +
  `"${name}": .long ${uses.map((use) => `"${use}"`).join(", ") || 0}\n.org ${size}\n.size "${name}", ${size}\n`;

/** @type {(object: string, parts: string[]) => void} */
function assemble(object, parts) {
  writeFileSync(join(SCRATCH, "source.s"), parts.join(""));
  run("arm-none-eabi-as", "source.s", "-o", object);
}

/**
 * Links to NAME.html and NAME.json, and returns the exit status.
 * @type {(name: string, romLength: string, ...words: string[]) => number | null}
 */
function link(name, romLength, ...words) {
  const script = `MEMORY { rom : ORIGIN = 0x8000000, LENGTH = ${romLength}  ram : ORIGIN = 0x20000000, LENGTH = 4K }
    SECTIONS { .text : { *(.text.*) } > rom  .data : { *(.data.*) } > ram AT> rom }`;
  writeFileSync(join(SCRATCH, "link.ld"), script);
  const options = ["-Tlink.ld", "--gc-sections", `--report=${name}.html`, `--report=${name}.json`];
  return spawnSync(TSUGI, [...options, ...words], { cwd: SCRATCH }).status;
}

/**
 * The page must raise no error, and ask for no other file.
 * @type {(name: string, use: (page: Page) => Promise<void>) => Promise<void>}
 */
async function visit(name, use) {
  const browser = await chromium.launch({ executablePath: run("sh", "-c", 'command -v "$0"', CHROMIUM).trim() });
  try {
    const page = await browser.newPage({ viewport: { width: 1300, height: 800 }, offline: true });
    const address = pathToFileURL(join(SCRATCH, `${name}.html`)).href;
    /** @type {string[]} */
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => faults.push(message.text()));
    page.on("request", (request) => request.url() === address || faults.push(request.url()));
    page.setDefaultTimeout(120_000);
    await page.goto(address);
    assert.deepEqual(faults, []);
    await use(page);
    assert.deepEqual(faults, []);
  } finally {
    await browser.close();
  }
}

/** @type {(page: Page, start: string) => Promise<void>} */
const explains = (page, start) =>
  page.waitForFunction((start) => document.querySelector("#why h2")?.textContent?.startsWith(start), start).then();

/** @type {(page: Page, query: string, name?: string) => Promise<void>} */
async function choose(page, query, name = query) {
  await page.fill("#query", query);
  await page.press("#query", "Enter");
  await explains(page, name);
}

/** @type {(page: Page, report: string, name: string) => Promise<void>} */
async function agreesWithTheCommand(page, report, name) {
  /** @type {(text: string) => string} */
  const plain = (text) =>
    text
      .replace(/^section |`/g, "")
      .replace(/\s+/g, " ")
      .trim();
  await choose(page, name);
  assert.equal(plain(await page.innerText("#why")), plain(run(TSUGI, "why", `${report}.json`, name)));
}

/**
 * Where an element lies in its parent, as shares of its width, to a fortieth.
 * @type {(page: Page, selector: string) => Promise<number[]>}
 */
const placeOf = (page, selector) =>
  page.locator(selector).evaluate((element) => {
    const [own, whole] = [element, element.parentElement ?? element].map((it) => it.getBoundingClientRect());
    return [own.left - whole.left, own.width].map((length) => Math.round((40 * length) / whole.width) / 40);
  });

const MARKUP = "</script><!--<script><img src=x onerror=console.log(1)>&amp;é";
assemble("a.o", [
  part("start", ".text.start", 96, "draw", "counter", MARKUP),
  part("counter", ".data.counter", 1024),
  part("unused", ".text.unused", 4),
  part(MARKUP, `.text.${MARKUP}`, 16),
]);
assemble("draw.o", [part("draw", ".text.draw", 984, "font"), part("font", ".text.font", 3000)]);
run("arm-none-eabi-ar", "rcs", "<b>lib.a", "draw.o");
assert.equal(link("small", "8K", "a.o", "<b>lib.a", "-o", "<i>out"), 0);

test("regions are drawn to scale, with load images", () =>
  visit("small", async (page) => {
    assert.deepEqual(await placeOf(page, '.block[title^=".text"]'), [0, 0.5]);
    assert.deepEqual(await placeOf(page, ".block.image"), [0.5, 0.125]);
    assert.deepEqual(await placeOf(page, '.block[title^=".data:"]'), [0, 0.25]);
    await page.check("#used-only");
    assert.deepEqual(await placeOf(page, ".block.image"), [0.8, 0.2]);
    await page.click(".block.image");
    await explains(page, ".data: 1,024 bytes at 0x20000000");
    assert.equal(await page.isVisible("#failed"), false);
    assert.equal(await page.isVisible("#stacks-heading"), false);
  }));

test("reserved ranges and filled gaps are drawn", () => {
  assert.equal(link("holes", "8K, FILL = 0xff, RESERVE(0x8000800, 2K)", "a.o", "<b>lib.a", "-o", "holes"), 0);
  return visit("holes", async (page) => {
    assert.deepEqual(await placeOf(page, ".reserved"), [0.25, 0.25]);
    assert.deepEqual(await placeOf(page, '.filled[title^="filled with 0xff"]'), [0.125, 0.125]);
  });
});

test("search, links and the Back button lead to what `tsugi why` says", () =>
  visit("small", async (page) => {
    for (const name of ["counter", "unused", ".text", "<b>lib.a", "font"])
      await agreesWithTheCommand(page, "small", name);
    await page.click('#why a:has-text("start in a.o")');
    await explains(page, "start");
    await page.goBack();
    await explains(page, "font");
    await choose(page, "0x8001004", "counter");
    await page.fill("#query", "no such name");
    assert.equal(await page.innerText("#count"), "0 found");
  }));

test("the treemap's tiles are in proportion, explain themselves and zoom", () =>
  visit("small", async (page) => {
    const hits = await page.locator("#treemap").evaluate((canvas) => {
      const { left, top, width, height } = canvas.getBoundingClientRect();
      return Array.from({ length: 400 }, (_, at) => {
        const [x, y] = [((at % 20) + 0.5) / 20, (Math.floor(at / 20) + 0.5) / 20];
        canvas.dispatchEvent(new MouseEvent("mousemove", { clientX: left + x * width, clientY: top + y * height }));
        return { x: x * width, y: y * height, text: document.querySelector("#pointed")?.textContent ?? "" };
      });
    });
    const [font, counter] = ["font", "counter"].map((name) => hits.filter((hit) => hit.text.includes(name)));
    assert.ok(
      font.length > 2.2 * counter.length && font.length < 3.6 * counter.length,
      `${font.length}:${counter.length}`,
    );
    await page.click("#treemap", { position: font[0] });
    await explains(page, "font: 3,000 bytes");
    await page.click("#treemap", { position: { x: 20, y: 8 } });
    await explains(page, ".text");
    assert.deepEqual(await page.locator("#trail button").allTextContents(), ["all", ".text"]);
    await page.selectOption("#region-choice", "ram");
    await page.click("#treemap", { position: font[0] });
    await explains(page, "counter");
  }));

test("names stay text", () =>
  visit("small", async (page) => {
    await agreesWithTheCommand(page, "small", MARKUP);
    assert.equal(await page.innerText("h1"), "<i>out");
    assert.equal(await page.locator("img, b, i").count(), 0);
  }));

test("an overflow shows past the region's end", () => {
  assert.equal(link("full", "4K", "a.o", "<b>lib.a"), 1);
  return visit("full", async (page) => {
    assert.equal(await page.isVisible("#failed"), true);
    assert.match(await page.innerText("#regions"), /1,024 bytes over/);
    assert.deepEqual(await placeOf(page, ".excess"), [0.8, 0.2]);
  });
});

test("100,000 symbols, in one chain of calls that all use one helper", () => {
  const objects = Array.from({ length: 20 }, (_, file) => {
    const numbers = Array.from({ length: 5000 }, (_, at) => 5000 * file + at);
    const calls = numbers.map((n) => part(`f${n}`, `.text.f${n}`, 8 + 4 * (n % 7), `f${(n + 1) % 100_000}`, "draw"));
    assemble(`${file}.o`, calls);
    return `${file}.o`;
  });
  assert.equal(link("large", "4M", "-e", "f0", ...objects, "draw.o"), 0);
  return visit("large", async (page) => {
    await agreesWithTheCommand(page, "large", "f99999");
    assert.match(await page.innerText("#why"), /<- 99984 more/);
    await page.fill("#query", ".text.f");
    assert.equal(await page.innerText("#count"), "100,001 found; the first 100:");
    await page.click("#treemap");
    await page.waitForFunction(() => !document.querySelector("#why h2")?.textContent?.startsWith("f99999"));
  });
});

test("stacks are drawn to one scale, and open into their frames and causes", () => {
  /** @type {(name: string, frame: number, callee?: string) => string} */
  const routine = (name, frame, callee) =>
    `.section .text.${frame}, "ax"\n.globl "${name}"\n.thumb_func\n"${name}": push {r4, lr}\nsub sp, #${frame - 8}\n` +
    `${callee ? `bl "${callee}"\n` : ""}add sp, #${frame - 8}\npop {r4, pc}\n.size "${name}", . - "${name}"\n`;
  assemble("stack.o", [
    ".syntax unified\n.cpu cortex-m3\n",
    '.section .text.vectors, "a"\nvectors: .long 0x20001000, start, fault\n',
    routine("start", 96, MARKUP),
    routine(MARKUP, 288),
    routine("fault", 16, "fault"),
  ]);
  assert.equal(link("stack", "4K", "stack.o", "-e", "start", "--no-gc-sections"), 0);
  return visit("stack", async (page) => {
    const bounds = await page.locator(".stack summary > strong").allTextContents();
    assert.deepEqual(bounds, ["384 bytes", "unbounded", "unbounded"]);
    // The scale is that of the nested total, 384 + 36 + 16 bytes, with room for it to run on.
    assert.deepEqual(await placeOf(page, '.stack:first-child .block[title$="288 bytes"]'), [0.2, 0.575]);
    await page.click('.stack:first-child .block[title$="288 bytes"]');
    await explains(page, MARKUP);
    await page.click(".stack:first-child summary code");
    await page.waitForSelector(".path");
    assert.deepEqual(await page.locator(".path code").allTextContents(), ["start", MARKUP]);
    await page.click('.stack summary code:text-is("fault")');
    await page.waitForSelector('.path code:text-is("recursion fault = DEPTH")');
    assert.equal(await page.locator("img").count(), 0);
  });
});
