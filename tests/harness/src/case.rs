//! The case file: a comment, `key: value` lines, then files.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::toolchain::Arch;

/// A misspelt key would switch a check off in silence, so only these are accepted.
const KEYS: &str = "also arch archive call cflags check compile compiler driver files imports level link names omits \
                    outcome reference run same setup";

const SINGLE_KEYS: [&str; 8] = ["arch", "compiler", "driver", "imports", "level", "outcome", "reference", "run"];

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Outcome {
    Linked,
    Refused,
}

#[derive(Clone)]
pub struct Case {
    pub arch: Arch,
    /// What the `files` key is relative to.
    pub(crate) folder: PathBuf,
    keys: Vec<(String, String)>,
    /// Name and text.
    pub(crate) files: Vec<(String, String)>,
}

impl Case {
    pub fn read(path: &Path) -> Result<Case> {
        Case::parse(&fs::read_to_string(path)?, path.parent().context("a case is a file")?)
    }

    pub fn parse(text: &str, folder: &Path) -> Result<Case> {
        let mut keys: Vec<(String, String)> = Vec::new();
        let mut files: Vec<(String, String)> = Vec::new();
        for line in text.lines() {
            if let Some(name) = line.strip_prefix("-- ").and_then(|rest| rest.strip_suffix(" --")) {
                files.push((name.into(), String::new()));
            } else if let Some((_, text)) = files.last_mut() {
                text.extend([line, "\n"]);
            } else if !line.trim().is_empty() && !line.starts_with('#') {
                let (key, value) = line.split_once(':').with_context(|| format!("`{line}` is not `key: value`"))?;
                ensure!(KEYS.split(' ').any(|known| known == key), "unknown key `{key}`");
                ensure!(
                    key != "reference" || matches!(value.trim(), "none" | "lld"),
                    "`reference` can only be `none` or `lld`"
                );
                let is_repeat = keys.iter().any(|(earlier, _)| earlier == key);
                ensure!(!is_repeat || !SINGLE_KEYS.contains(&key), "`{key}` may not repeat");
                keys.push((key.into(), value.trim().into()));
            }
        }
        let (_, arch) = keys.iter().find(|(key, _)| key == "arch").context("the case has no `arch`")?;
        let arch = Arch::named(arch)?;
        let foreign = if arch.is_wasm() { ["level", "run"] } else { ["call", "imports"] };
        if let Some((key, _)) = keys.iter().find(|(key, _)| foreign.contains(&key.as_str())) {
            bail!("`{key}` does not apply to {}", arch.name);
        }
        Ok(Case { arch, folder: folder.into(), keys, files })
    }

    /// The same case for each further target that `also` names. With `every_order`, for all that only differ in byte order.
    pub fn variants(&self, every_order: bool) -> Result<Vec<Case>> {
        let mut others = self.words("also")?.iter().map(|name| Arch::named(name)).collect::<Result<Vec<_>>>()?;
        if every_order && self.get("reference").is_none() && self.get("driver").is_none() && self.get("run").is_none() {
            let is_new = |other: &Arch| other.little_endian() == self.arch && !others.contains(other);
            others.extend(Vec::from_iter(Arch::BIG_ENDIAN.into_iter().filter(is_new)));
        }
        Ok(others.into_iter().map(|arch| Case { arch, ..self.clone() }).collect())
    }

    pub fn has_reference(&self) -> bool {
        self.get("reference") != Some("none")
    }

    pub(crate) fn follows_lld(&self) -> bool {
        self.get("reference") == Some("lld")
    }

    pub(crate) fn all<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.keys.iter().filter(move |(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    pub(crate) fn get<'a>(&'a self, key: &'a str) -> Option<&'a str> {
        self.all(key).next()
    }

    /// Every value of `key`, split as a shell would, without expansion.
    pub(crate) fn words(&self, key: &str) -> Result<Vec<String>> {
        let lines: Option<Vec<_>> = self.all(key).map(shlex::split).collect();
        Ok(lines.with_context(|| format!("`{key}` has an unclosed quote"))?.concat())
    }

    /// `None` leaves the outcome to the reference.
    pub(crate) fn outcome(&self) -> Result<Option<Outcome>> {
        match self.get("outcome").unwrap_or("linked") {
            "linked" => Ok(Some(Outcome::Linked)),
            "refused" => Ok(Some(Outcome::Refused)),
            "either" => Ok(None),
            other => bail!("unknown outcome `{other}`"),
        }
    }

    /// The command line of `gcc`, `g++` or `clang` for this case's target and flags.
    pub(crate) fn compiler(&self, name: &str) -> Result<Vec<String>> {
        Ok([self.arch.compiler(name)?, self.words("cflags")?].concat())
    }
}
