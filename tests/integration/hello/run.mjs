// Runs a WASI program, or else greets if the module knows the answer.

import { readFileSync } from "node:fs";
import { WASI } from "node:wasi";

const wasi = new WASI({ version: "preview1" });
const { instance } = await WebAssembly.instantiate(readFileSync(process.argv[2]), {
  wasi_snapshot_preview1: wasi.wasiImport,
});
const { answer } = instance.exports;
if (typeof answer === "function") console.log(answer() === 42 ? "Hello" : "Wrong");
else wasi.start(instance);
