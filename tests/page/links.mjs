// The links whose pages are tried. Importing this makes them.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export const { TSUGI = "tsugi", SCRATCH = "target/tmp/page" } = process.env;
rmSync(SCRATCH, { recursive: true, force: true });
mkdirSync(SCRATCH, { recursive: true });

/** @type {(program: string, ...words: string[]) => string} */
export const run = (program, ...words) =>
  execFileSync(program, words, { cwd: SCRATCH, encoding: "utf8", maxBuffer: 1 << 30 });

/** @type {(name: string, section: string, size: number, ...uses: string[]) => string} */
const part = (name, section, size, ...uses) =>
  `.section "${section}", "a${/^.(data|bss)/.test(section) ? "w" : ""}"\n.globl "${name}"\n` +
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
  const script = `MEMORY { rom : ORIGIN = 0x8000000, LENGTH = ${romLength}  ram : ORIGIN = 0x20000000, LENGTH = 16K }
    SECTIONS { .text : { *(.text.*) } > rom  .data : { *(.data.*) } > ram AT> rom
      .bss (NOLOAD) : { *(.bss.*) } > ram }`;
  writeFileSync(join(SCRATCH, "link.ld"), script);
  const options = ["-Tlink.ld", "--gc-sections", `--report=${name}.html`, `--report=${name}.json`];
  return spawnSync(TSUGI, [...options, ...words], { cwd: SCRATCH }).status;
}

export const MARKUP = "</script><!--<script><img src=x onerror=console.log(1)>&amp;é#%";
const application = [
  part("start", ".text.start", 96, "draw", "counter", MARKUP),
  part("counter", ".data.counter", 1024),
  part("unused", ".text.unused", 4),
  part(MARKUP, `.text.${MARKUP}`, 16),
];
assemble("a.o", application);
assemble("draw.o", [part("draw", ".text.draw", 984, "font"), part("font", ".text.font", 3000)]);
run("arm-none-eabi-ar", "rcs", "<b>lib.a", "draw.o");
assert.equal(link("small", "8K", "a.o", "<b>lib.a", "-o", "<i>out"), 0);
assert.equal(link("holes", "8K, FILL = 0xff, RESERVE(0x8000800, 2K)", "a.o", "<b>lib.a"), 0);
assert.equal(link("full", "4K", "a.o", "<b>lib.a"), 1);

// A larger program. `parse` is small and keeps much; `malloc` and `free` are assembly code without sizes.
const users = Array.from({ length: 130 }, (_, n) => `user${n}`);
assemble("more.o", [
  part("more", ".text.more", 600, "parse", "buffer", "free", ...users),
  part("parse", ".text.parse", 8, "table1", "table2"),
  part("table1", ".text.table1", 2500),
  part("table2", ".text.table2", 2400),
  part("buffer", ".bss.buffer", 8192),
  ...users.map((name) => part(name, `.text.${name}`, 4, "counter")),
  '.section .text.helper, "a"\nhelper: .long 0\n.size helper, 4\n',
]);
assemble("x.o", ['.section .text.heap, "a"\n.globl malloc, free\nfree: .space 16\nmalloc: .space 32\n']);
run("arm-none-eabi-ar", "rcs", "libc.a", "x.o");
const larger = ["-u", "more", "more.o", "a.o", "<b>lib.a", "libc.a"];
assert.equal(link("larger", "16K", ...larger), 0);
assert.equal(link("larger-full", "8K", ...larger), 1);
writeFileSync(join(SCRATCH, "changes.html"), run(TSUGI, "diff", "small.json", "larger.json", "--format=html"));

// Two files have a local symbol of one name.
for (const [file, size] of Object.entries({ one: 8, two: 12 })) {
  assemble(`${file}.o`, [`.section .text.${file}, "a"\nhelper: .space ${size}\n.size helper, ${size}\n`]);
}
assert.equal(link("locals", "8K", "--no-gc-sections", "one.o", "two.o"), 0);
assert.equal(link("locals-swapped", "8K", "--no-gc-sections", "two.o", "one.o"), 0);

// 100,000 symbols, in one chain of calls that all use one helper.
const objects = Array.from({ length: 20 }, (_, file) => {
  const numbers = Array.from({ length: 5000 }, (_, at) => 5000 * file + at);
  const calls = numbers.map((n) => part(`f${n}`, `.text.f${n}`, 8 + 4 * (n % 7), `f${(n + 1) % 100_000}`, "draw"));
  assemble(`${file}.o`, calls);
  return `${file}.o`;
});
assert.equal(link("large", "4M", "-e", "f0", ...objects, "draw.o"), 0);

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
