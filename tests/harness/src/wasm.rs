//! WebAssembly outputs: what a host can observe of the module under Node.js.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result};

use crate::case::Case;
use crate::facts::{self, Facts};
use crate::link::Link;
use crate::process;

/// Prints one `name<TAB>value` line for each fact. Its arguments are the file, the imports and the calls.
const PROBE: &str = r"
const bytes = require('fs').readFileSync(process.argv[1]);
const module = new WebAssembly.Module(bytes);
const fact = (name, value) => console.log(`${name}\t${value}`);
const list = (items) => items.map((item) => [item.module, item.name, item.kind].join('/')).sort().join(' ');
fact('imports', list(WebAssembly.Module.imports(module)));
fact('exports', list(WebAssembly.Module.exports(module)));

let at = 8;
const leb = () => { const byte = bytes[at++]; return byte < 128 ? byte : byte - 128 + 128 * leb(); };
while (at < bytes.length) {
  const [id, size] = [leb(), leb()];
  const end = at + size;
  if (id === 5) fact('memory limits', bytes.toString('hex', at, end));
  if (id === 0) { const length = leb(); fact(`custom section ${bytes.toString('utf8', at, at + length)}`, 'present'); }
  at = end;
}

const [imports, ...calls] = process.argv.slice(2);
const e = calls.length && new WebAssembly.Instance(module, eval(`(${imports})`)).exports;
calls.forEach((call, index) => {
  try {
    fact(`call ${index + 1} ${call}`, JSON.stringify(String(eval(call))));
  } catch (error) {
    if (error instanceof SyntaxError || error instanceof ReferenceError) throw error;
    fact(`call ${index + 1} ${call}`, `throws ${error.name}`);
  }
});
";

/// Older releases of Node.js need these flags, and newer ones no longer know them.
static FLAGS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let is_known = |flag: &&str| process::succeed(&["node", flag, "-e", "0"], Path::new(".")).is_ok();
    ["--experimental-wasm-memory64", "--experimental-wasm-extended-const", "--experimental-wasm-return-call"]
        .into_iter()
        .filter(is_known)
        .collect()
});

pub fn check(case: &Case, actual: &Link, reference: Option<&Link>) -> Result<()> {
    let actual = probe(case, actual).context("the candidate's module does not load")?;
    let Some(reference) = reference else { return Ok(()) };
    let expected = probe(case, reference).context("the case is stale: the reference's module does not load")?;
    facts::ensure_none(facts::differences(&expected, &actual))
}

fn probe(case: &Case, link: &Link) -> Result<Facts> {
    let mut command = vec!["node"];
    command.extend(FLAGS.iter());
    command.extend(["-e", PROBE, "out", case.get("imports").unwrap_or("{}")]);
    command.extend(case.all("call"));
    let printed = process::succeed(&command, &link.folder)?;
    Ok(printed
        .lines()
        .filter_map(|line| line.split_once('\t'))
        .map(|(key, value)| (key.into(), value.into()))
        .collect())
}
