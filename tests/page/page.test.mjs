// Opens the pages of real links, and uses them as a person would.

import assert from "node:assert/strict";
import { inEachBrowser } from "./browsers.mjs";
import { MARKUP, run, TSUGI } from "./links.mjs";

/** @import { Reader } from "./browsers.mjs" */

/** @type {(text: string) => string} */
const plain = (text) =>
  text
    .replace(/^section |`/g, "")
    .replace(/\s+/g, " ")
    .trim();

/** @type {Map<string, string>} */
const answers = new Map();

/** @type {(...words: string[]) => string} Both browsers ask the same. */
function tsugi(...words) {
  const answer = answers.get(`${words}`) ?? run(TSUGI, ...words);
  answers.set(`${words}`, answer);
  return answer;
}

/** @type {(reader: Reader, report: string, name: string) => Promise<void>} */
async function agreesWithTheCommand(reader, report, name) {
  await reader.choose(name);
  assert.equal(plain(await reader.text("#why")), plain(tsugi("why", `${report}.json`, name)));
}

/** @type {(reader: Reader, x: number, y: number) => Promise<void>} */
const clickTreemap = (reader, x, y) => reader.page.click("#treemap", { offset: { x, y } });

/** @type {(reader: Reader, steps: string) => Promise<unknown>} */
const zoomsTo = (reader, steps) =>
  reader.page.waitForFunction((steps) => document.querySelector("#trail")?.textContent === steps, {}, steps);

/** @type {(rgb: number[]) => number} As WCAG defines it. */
function luminance(rgb) {
  const [r, g, b] = rgb.map((it) => (it / 255 <= 0.04045 ? it / 255 / 12.92 : ((it / 255 + 0.055) / 1.055) ** 2.4));
  return 0.2126 * r + 0.7152 * g + 0.0722 * b;
}

inEachBrowser((trial, browser) => {
  trial("regions are drawn to scale, with load images", "small", async (reader) => {
    assert.deepEqual(await reader.placeOf('.block[title^=".text"]'), [0, 0.5]);
    assert.deepEqual(await reader.placeOf(".block.image"), [0.5, 0.125]);
    assert.deepEqual(await reader.placeOf('.block[title^=".data:"]'), [0, 0.05]);
    await reader.page.click("#used-only");
    assert.deepEqual(await reader.placeOf(".block.image"), [0.8, 0.2]);
    await reader.page.click(".block.image");
    await reader.explains(".data: 1,024 bytes at 0x20000000");
    assert.equal(await reader.sees("#failed"), false);
    assert.equal(await reader.sees("#stacks-heading"), false);
  });

  trial("reserved ranges and filled gaps are drawn", "holes", async (reader) => {
    assert.deepEqual(await reader.placeOf(".reserved"), [0.25, 0.25]);
    assert.deepEqual(await reader.placeOf('.filled[title^="filled with 0xff"]'), [0.125, 0.125]);
  });

  trial("search, links and the Back button lead to what `tsugi why` says", "small", async (reader) => {
    for (const name of ["counter", "unused", ".text", "<b>lib.a", "font"])
      await agreesWithTheCommand(reader, "small", name);
    await reader.clickText("#why a", "start in a.o");
    await reader.explains("start");
    await reader.back();
    await reader.explains("font");
    await reader.choose("0x8001004", "counter");
    await reader.paste("no such name");
    assert.equal(await reader.text("#count"), "0 found");
  });

  trial("the treemap's tiles are in proportion, and explain themselves", "small", async (reader) => {
    const hits = await reader.page.$eval("#treemap", (canvas) => {
      const { left, top, width, height } = canvas.getBoundingClientRect();
      return Array.from({ length: 400 }, (_, at) => {
        const [x, y] = [((at % 20) + 0.5) / 20, (Math.floor(at / 20) + 0.5) / 20];
        canvas.dispatchEvent(new MouseEvent("mousemove", { clientX: left + x * width, clientY: top + y * height }));
        return { x: x * width, y: y * height, text: document.querySelector("#pointed")?.textContent ?? "" };
      });
    });
    const [font, counter] = ["font", "counter"].map((name) => hits.filter((hit) => hit.text.includes(name)));
    const ratio = font.length / counter.length;
    assert.ok(ratio > 2.2 && ratio < 3.6, `${font.length}:${counter.length}`);
    await clickTreemap(reader, font[0].x, font[0].y);
    await reader.explains("font: 3,000 bytes");
    await reader.page.select("#region-choice", "ram");
    await reader.awaits("#count", "by own size in ram");
    await clickTreemap(reader, font[0].x, font[0].y);
    await reader.explains("counter");
  });

  trial("names stay text", "small", async (reader) => {
    await agreesWithTheCommand(reader, "small", MARKUP);
    assert.equal(await reader.text("h1"), "<i>out");
    assert.deepEqual(await reader.texts("img, b, i"), []);
  });

  trial("a link that overflows opens on what frees most of that region", "larger-full", async (reader) => {
    const { rows } = JSON.parse(tsugi("size", "larger-full.json", "--by=if-unused", "--region=rom", "--format=json"));
    const names = (await reader.listed()).map((text) => text.split(" ")[0]);
    assert.deepEqual(names.slice(0, 4), ["more", "parse", "start", "draw"]);
    assert.deepEqual(
      names.slice(0, 7),
      rows.slice(0, 7).map((/** @type {{name: string}} */ row) => row.name),
    );
    assert.ok(!names.includes("buffer"));
    assert.equal(await reader.text("#results li:nth-child(2) .quiet"), "4.8 KiB");
  });

  trial("the list follows the region", "larger", async (reader) => {
    await reader.page.select("#region-choice", "rom");
    await reader.awaits("#results", "font");
    await reader.page.select("#region-choice", "ram");
    await reader.awaits("#results", "buffer");
    assert.deepEqual(await reader.listed(), ["buffer in more.o", "counter in a.o"]);
    await reader.page.select("#list-choice", "frees");
    await reader.awaits("#results", "more");
  });

  trial(
    "an address is found in any spelling, with its offset, also in code without sizes",
    "larger",
    async (reader) => {
      const { symbols } = JSON.parse(run("cat", "larger.json"));
      const malloc = symbols.find((/** @type {{name: string}} */ symbol) => symbol.name === "malloc");
      const digits = (Number(malloc.address) + 0xc).toString(16);
      for (const query of [`0x${digits}`, digits, `0000${digits.toUpperCase()}`]) {
        await reader.paste(query);
        assert.equal((await reader.listed())[0], "malloc + 0xc in libc.a(x.o)", query);
      }
      await reader.paste("20000008");
      assert.equal((await reader.listed())[0], "counter + 0x8 in a.o");
    },
  );

  trial("what the page prints can be searched for", "larger", async (reader) => {
    for (const query of ["libc.a(x.o)", "/usr/lib/libc.a(x.o)", "x.o"]) {
      await reader.paste(query);
      assert.deepEqual(await reader.listed(), ["libc.a(x.o)"], query);
    }
    await reader.choose("`free` in libc.a(x.o)", "free");
  });

  trial("a shared link outlives a relink, or says that its symbol is gone", "larger", async (reader) => {
    await reader.choose("parse");
    const gone = await reader.hash();
    await reader.choose("font");
    await reader.open("small", await reader.hash());
    await reader.explains("font: 3,000 bytes");
    await reader.open("holes", gone);
    await reader.explains("parse: not found");
    await reader.open("locals");
    await reader.choose("helper in two.o", "helper: 12 bytes");
    await reader.open("locals-swapped", await reader.hash());
    await reader.explains("helper: 12 bytes at 0x8000000");
  });

  trial("Back undoes each zoom", "small", async (reader) => {
    await clickTreemap(reader, 20, 8);
    await zoomsTo(reader, "all.text");
    await clickTreemap(reader, 20, 24);
    await zoomsTo(reader, "all.text<b>lib.a");
    await reader.back();
    await zoomsTo(reader, "all.text");
    await reader.explains(".text");
    await reader.back();
    await zoomsTo(reader, "");
  });

  trial(
    "in a narrow window the explanation comes into view",
    "larger",
    async (reader) => {
      await reader.page.click(".block");
      await reader.explains(".text");
      const isOnTop = await reader.page.$eval("#why h2", (heading) => {
        const { left, bottom } = heading.getBoundingClientRect();
        return heading.contains(document.elementFromPoint(left + 5, bottom - 5));
      });
      assert.ok(isOnTop);
      await reader.page.click("#close");
      await reader.awaits("#why", "Choose anything");
    },
    600,
  );

  trial(
    "on a phone no heading breaks inside a word, and nothing scrolls sideways",
    "stack",
    async (reader) => {
      const lines = await reader.page.$$eval("main h2, .toolbar strong", (headings) =>
        headings.map((heading) => {
          const range = new Range();
          range.selectNodeContents(heading);
          return range.getClientRects().length;
        }),
      );
      assert.deepEqual(lines, [1, 1, 1, 1, 1]);
      assert.ok(await reader.page.$eval("html", (root) => root.scrollWidth <= root.clientWidth));
    },
    320,
  );

  trial("an overflow shows past the region's end, also on the chosen section", "larger-full", async (reader) => {
    assert.equal(await reader.sees("#failed"), true);
    await reader.page.click('.block[title^=".text"]');
    await reader.explains(".text");
    // The middle of the excess lies on `.text`, which is blue.
    const [red, , blue] = await reader.colourOf(".excess");
    assert.ok(red > blue, `${red}, ${blue}`);
    await reader.open("full");
    assert.match(await reader.text("#regions"), /1,024 bytes over/);
    assert.deepEqual(await reader.placeOf(".excess"), [0.8, 0.2]);
  });

  trial("arrows go through the results, and one Tab to the explanation", "larger", async (reader) => {
    await reader.press("/", "t", "a", "b", "l", "e", "ArrowDown", "ArrowDown", "Enter");
    await reader.explains("table2");
    await reader.press("ArrowUp", "ArrowUp");
    assert.equal(await reader.focused(), "query");
    await reader.paste("user");
    await reader.press("ArrowDown", "Enter", "Tab");
    assert.equal(await reader.focused(), "why");
    await reader.explains("user0");
    await reader.press("Tab", "Enter");
    await reader.explains(".text.user0");
    assert.equal(await reader.focused(), "why");
  });

  trial("the treemap takes the focus, and follows the keys", "small", async (reader) => {
    await reader.page.focus("#used-only");
    await reader.press("Tab", "Tab");
    assert.equal(await reader.focused(), "treemap");
    await reader.press("ArrowRight");
    assert.equal(await reader.text("#pointed"), "1,024 bytes: .data");
    await reader.press("Enter");
    await zoomsTo(reader, "all.data");
    await reader.explains(".data");
    await reader.press("Escape");
    await zoomsTo(reader, "");
  });

  trial("what was dropped has a list, and every list goes on", "larger", async (reader) => {
    await reader.page.select("#list-choice", "dropped");
    await reader.awaits("#count", "2 sections");
    assert.deepEqual(await reader.listed(), ["helper in more.o", "unused in a.o"]);
    await reader.choose("counter");
    await reader.clickText("#why button", "and 125 more");
    await reader.clickText("#why button", "and 25 more");
    assert.equal(plain(await reader.text("#why")), plain(tsugi("why", "larger.json", "counter", "--all")));
    await reader.paste(".text.user");
    await reader.clickText("#results button", "and 30 more");
    assert.equal((await reader.listed()).length, 130);
  });

  trial("a new explanation starts at its top", "larger", async (reader) => {
    await reader.choose("parse");
    await reader.page.addStyleTag({ content: "#why { max-height: 4rem }" });
    const scrolled = () => reader.page.$eval("#why", (panel) => panel.scrollTop);
    await reader.page.$eval("#why", (panel) => panel.scrollBy(0, 40));
    assert.ok((await scrolled()) > 0);
    await reader.choose("font");
    assert.equal(await scrolled(), 0);
  });

  trial("the search hint can be read in the dark", "small", async (reader) => {
    const [hint, paper, opacity] = await reader.page.$eval("#query", (field) => {
      const style = getComputedStyle(field, "::placeholder");
      return [style.color, getComputedStyle(field).backgroundColor, style.opacity];
    });
    const [light, dark] = [hint, paper].map((colour) => luminance(colour.match(/\d+/g)?.map(Number) ?? []));
    assert.ok(dark < 0.1 && opacity === "1" && (light + 0.05) / (dark + 0.05) >= 4.5, `${hint} on ${paper}`);
  });

  trial("beside an earlier report, the page shows what changed", "changes", async (reader) => {
    assert.match(await reader.text("#regions"), /\+6,076 bytes.*\+8,192 bytes/s);
    await reader.clickText("#results a > span:first-child", "table1: new, kept by parse in more.o");
    await reader.explains("table1");
    assert.equal(await reader.text("#why dd"), "+2,500: new, kept by parse in more.o");
    assert.ok((await reader.listed()).includes("libc.a(x.o): for free in more.o"));
    assert.deepEqual(await reader.texts("img, b, i"), []);
  });

  // This takes as long as all the others, so one browser has to do.
  if (browser === "Chromium")
    trial("100,000 symbols, in one chain of calls that all use one helper", "large", async (reader) => {
      await agreesWithTheCommand(reader, "large", "f99999");
      await reader.clickText("#why a", "<- 99984 more");
      await reader.explains("f99984");
      await reader.paste(".text.f");
      assert.equal(await reader.text("#count"), "100,001 found");
    });

  trial("stacks are drawn to one scale, and open into their frames and causes", "stack", async (reader) => {
    assert.deepEqual(await reader.texts(".stack summary > strong"), ["384 bytes", "unbounded", "unbounded"]);
    // The scale is that of the nested total, 384 + 36 + 16 bytes, with room for it to run on.
    assert.deepEqual(await reader.placeOf('.stack:first-child .block[title$="288 bytes"]'), [0.2, 0.575]);
    await reader.page.click('.stack:first-child .block[title$="288 bytes"]');
    await reader.explains(MARKUP);
    await reader.page.click(".stack:first-child summary code");
    await reader.page.waitForSelector(".path");
    assert.deepEqual(await reader.texts(".path code"), ["start", MARKUP]);
    await reader.clickText(".stack summary code", "fault");
    await reader.awaits(".stack:nth-child(3) .path p code:last-child", "recursion fault = DEPTH");
    assert.deepEqual(await reader.texts("img"), []);
  });
});
