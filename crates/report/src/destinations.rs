//! The files that `--report` names.

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use tsugi_base::files::ledger::{self, Role, When};
use tsugi_base::options::{Applied, Value};
use tsugi_base::{Result, files};

use crate::page;
use crate::record::Report;

type Render = fn(&Report) -> Vec<Vec<u8>>;

#[derive(Default)]
pub struct Destinations(Vec<(PathBuf, Render)>);

impl Destinations {
    pub const HELP: &str = "Record the link: FILE.json for `tsugi why`, `size` and `diff`, or FILE.html; may repeat";

    pub fn add(&mut self, name: Value<'_>) -> Applied {
        let path = name.path();
        let render: Render = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("json") => Report::to_json,
            Some("html" | "htm") => page::html,
            _ => return Err("the name must end in .json or .html".into()),
        };
        self.0.push((path, render));
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add_to_ledger(&self) {
        self.0.iter().for_each(|(path, _)| ledger::add_output(path, "--report", Role::Report));
    }

    pub fn write(&self, report: Report) -> Result<()> {
        // A report that tells of success must not outlive a later failure.
        let when = if report.failed { When::Always } else { When::OnSuccess };
        let written = self.0.iter().try_for_each(|(path, render)| save(path, render(&report), when));
        tsugi_sys::process::abandon(report);
        written
    }
}

fn save(path: &Path, pieces: Vec<Vec<u8>>, when: When) -> Result<()> {
    let mut file = files::create(path, pieces.iter().map(|piece| piece.len() as u64).sum(), false)?;
    let mut rest = file.bytes();
    let mut take = |size| rest.split_off_mut(..size).expect("the pieces add up to the file");
    let jobs: Vec<_> = pieces.iter().map(|piece| (take(piece.len()), piece)).collect();
    jobs.into_par_iter().for_each(|(bytes, piece)| bytes.copy_from_slice(piece));
    ledger::hand_in(path, file.finish(), when);
    Ok(())
}
