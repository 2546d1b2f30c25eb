// Runs a test in Chromium and in Firefox, as the system has them, and does what a person would do with a page.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { pathToFileURL } from "node:url";
import puppeteer from "puppeteer-core";
import { run, SCRATCH } from "./links.mjs";

/** @import { KeyInput, LaunchOptions, Page } from "puppeteer-core" */

const { CHROMIUM = "chromium", FIREFOX = "firefox-esr" } = process.env;
const TIMEOUT = 120_000;

/** @type {(...names: string[]) => string} */
const located = (...names) => run("sh", "-c", 'command -v "$0" || command -v "$1"', ...names).trim();

/**
 * Both are dark, and neither can look up a host.
 * @type {Record<string, LaunchOptions>}
 */
const BROWSERS = {
  Chromium: {
    executablePath: located(CHROMIUM, "chromium-browser"),
    pipe: true,
    args: ["--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND", "--blink-settings=preferredColorScheme=0"],
  },
  Firefox: {
    browser: "firefox",
    executablePath: located(FIREFOX, "firefox"),
    extraPrefsFirefox: { "network.dns.disabled": true, "layout.css.prefers-color-scheme.content-override": 0 },
  },
};

/** @type {(name: string, hash?: string) => string} */
const addressOf = (name, hash = "") => pathToFileURL(join(SCRATCH, `${name}.html`)).href + hash;

export class Reader {
  /** @param {Page} page */
  constructor(page) {
    this.page = page;
  }

  /** @type {(name: string, hash?: string) => Promise<void>} */
  async open(name, hash) {
    await this.page.goto(addressOf(name, hash));
  }

  /** @type {(selector: string) => Promise<string>} */
  // biome-ignore lint/performance/useDomNodeTextContent: A reader sees the breaks between rows.
  text = (selector) => this.page.$eval(selector, (it) => (it instanceof HTMLElement ? it.innerText : ""));

  /** @type {(selector: string) => Promise<string[]>} */
  texts = (selector) =>
    this.page.evaluate((selector) => [...document.querySelectorAll(selector)].map((it) => it.textContent), selector);

  /** @type {(selector: string) => Promise<boolean>} */
  sees = (selector) => this.page.$eval(selector, (it) => it.checkVisibility());

  /** @type {(selector: string, start: string) => Promise<unknown>} */
  awaits = (selector, start) =>
    this.page.waitForFunction(
      (selector, start) => document.querySelector(selector)?.textContent.startsWith(start),
      { polling: "mutation" },
      selector,
      start,
    );

  /** @type {(start: string) => Promise<unknown>} */
  explains = (start) => this.awaits("#why h2", start);

  /** @type {(selector: string, text: string) => Promise<void>} */
  async clickText(selector, text) {
    const middle = await this.page.evaluate(
      (selector, text) => {
        const found = [...document.querySelectorAll(selector)].find((it) => it.textContent === text);
        found?.scrollIntoView({ block: "nearest" });
        const box = found?.getClientRects()[0];
        return box && { x: box.x + box.width / 2, y: box.y + box.height / 2 };
      },
      selector,
      text,
    );
    assert.ok(middle, `no ${selector} reads ${text}`);
    await this.page.mouse.click(middle.x, middle.y);
  }

  /** @type {(query: string) => Promise<void>} */
  paste = (query) =>
    this.page.$eval(
      "input#query",
      (field, query) => {
        field.focus();
        field.value = query;
        field.dispatchEvent(new Event("input"));
      },
      query,
    );

  /** @type {(...keys: KeyInput[]) => Promise<void>} */
  async press(...keys) {
    for (const key of keys) await this.page.keyboard.press(key);
  }

  /** @type {(query: string, name?: string) => Promise<void>} */
  async choose(query, name = query) {
    await this.paste(query);
    await this.press("Enter");
    await this.explains(name);
  }

  /** The names in the list. */
  listed = () => this.texts("#results a > span:first-child");

  /** The element's id, or else its text. */
  focused = () => this.page.evaluate(() => document.activeElement?.id || document.activeElement?.textContent);

  hash = () => this.page.evaluate(() => location.hash);

  back = () => this.page.evaluate(() => history.back());

  /**
   * Where an element lies in its parent, as shares of its width, to a fortieth.
   * @type {(selector: string) => Promise<number[]>}
   */
  placeOf = (selector) =>
    this.page.$eval(selector, (element) => {
      const [own, whole] = [element, element.parentElement ?? element].map((it) => it.getBoundingClientRect());
      return [own.left - whole.left, own.width].map((length) => Math.round((40 * length) / whole.width) / 40);
    });

  /**
   * The red, green and blue that the screen has in an element's middle.
   * @type {(selector: string) => Promise<number[]>}
   */
  async colourOf(selector) {
    const { x, y, width, height } = await this.page.$eval(selector, (it) => it.getBoundingClientRect().toJSON());
    const clip = { x: Math.round(x + width / 2), y: Math.round(y + height / 2), width: 1, height: 1 };
    const picture = await this.page.screenshot({ clip, captureBeyondViewport: false });
    return this.page.evaluate(
      async (bytes) => {
        const pen = new OffscreenCanvas(1, 1).getContext("2d");
        pen?.drawImage(await createImageBitmap(new Blob([new Uint8Array(bytes)])), 0, 0);
        return [...(pen?.getImageData(0, 0, 1, 1).data ?? [])].slice(0, 3);
      },
      [...picture],
    );
  }
}

/**
 * @typedef {(title: string, start: string, use: (reader: Reader) => Promise<void>, width?: number) => void} Trial
 * @type {(define: (trial: Trial, browser: string) => void) => void} Each trial starts on a page, which must raise no error and ask for no other file.
 */
export function inEachBrowser(define) {
  describe("the page", { concurrency: true }, () => {
    for (const [name, options] of Object.entries(BROWSERS)) {
      describe(`in ${name}`, { concurrency: false }, () => defineFor(options, (trial) => define(trial, name)));
    }
  });
}

/** @type {(options: LaunchOptions, define: (trial: Trial) => void) => void} */
function defineFor(options, define) {
  /** @type {string[]} */
  const faults = [];
  const opened = puppeteer.launch({ ...options, timeout: TIMEOUT }).then(async (browser) => {
    const page = await browser.newPage();
    page.on("pageerror", (error) => faults.push(`${error}`));
    page.on("console", (message) => faults.push(message.text()));
    page.on(
      "request",
      (request) => /^file:.*\.html([#?]|$)|^(about|data):/.test(request.url()) || faults.push(request.url()),
    );
    page.setDefaultTimeout(TIMEOUT);
    return page;
  });
  after(async () => (await opened).browser().close());
  define((title, start, use, width = 1300) => {
    test(title, async () => {
      const reader = new Reader(await opened);
      await reader.page.setViewport({ width, height: 800 });
      // The query makes it a new document, whatever the last trial left.
      await reader.open(start, `?${encodeURIComponent(title)}`);
      assert.deepEqual(faults.splice(0), []);
      await use(reader);
      assert.deepEqual(faults.splice(0), []);
    });
  });
}
