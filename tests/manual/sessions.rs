//! Follows a page in a copy of `examples/logger`. In a `console` block, each line behind `$ ` is run, and must print
//! the lines below it. A `diff` block edits the files that its `---` lines name. A block that starts with
//! `/* NAME.EXTENSION */` is a new file.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use libtest_mimic::Failed;
use tsugi_harness::process::copy_folder;

use crate::{ROOT, TSUGI, parts};

/// What the pages call the project's folder.
const SHOWN_FOLDER: &str = "/home/you/logger";

pub fn follow(path: &Path, page: &str) -> Result<(), Failed> {
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let folder = scratch.path().canonicalize()?;
    copy_folder(&Path::new(ROOT).join("examples/logger"), &folder)?;
    run("rm -rf tools *.o *.elf app.*", &folder)?;
    let mut found = Vec::new();
    for (is_block, text) in parts(page) {
        found.push(match text.split_once('\n').filter(|_| is_block) {
            Some(("console", session)) => format!("console\n{}", replay(session, &folder)?),
            Some(("diff", changes)) => edit(changes, &folder).map(|()| text.to_owned())?,
            Some((_, contents)) => create(contents, &folder).map(|()| text.to_owned())?,
            None => text.to_owned(),
        });
    }
    if env::var_os("TSUGI_UPDATE_DOCS").is_some() {
        return Ok(fs::write(path, found.join("```"))?);
    }
    match parts(page).zip(&found).find(|((_, stated), found)| stated != found) {
        Some(((_, stated), found)) => Err(format!("the page has:\n{stated}\nbut the commands give:\n{found}").into()),
        None => Ok(()),
    }
}

fn replay(session: &str, folder: &Path) -> Result<String, Failed> {
    let commands = session.lines().filter_map(|line| line.strip_prefix("$ "));
    commands.map(|command| Ok(format!("$ {command}\n{}", run(command, folder)?))).collect()
}

fn run(command: &str, folder: &Path) -> Result<String, Failed> {
    let path = format!("{}:{}", Path::new(TSUGI).parent().unwrap().display(), env::var("PATH")?);
    let mut shell = Command::new("timeout");
    shell.args(["120", "sh", "-c", &format!("exec 2>&1; {command}")]).current_dir(folder);
    let output = shell.env_clear().env("PATH", path).env("LC_ALL", "C.UTF-8").output()?;
    let said = String::from_utf8(output.stdout)?.replace(&*folder.to_string_lossy(), SHOWN_FOLDER);
    if output.status.success() == said.lines().any(|line| line.starts_with("error")) {
        return Err(format!("`{command}` ended with {}, and printed:\n{said}", output.status).into());
    }
    Ok(said)
}

fn create(contents: &str, folder: &Path) -> Result<(), Failed> {
    let heading = contents.lines().next().and_then(|line| line.strip_prefix("/* ")?.strip_suffix(" */"));
    match heading.filter(|name| name.contains('.') && !name.contains(' ')) {
        Some(name) => Ok(fs::write(folder.join(name), contents)?),
        None => Ok(()),
    }
}

/// An empty line divides two changes of one file.
fn edit(changes: &str, folder: &Path) -> Result<(), Failed> {
    for (name, changes) in changes.split("--- ").skip(1).filter_map(|part| part.split_once('\n')) {
        let mut text = fs::read_to_string(folder.join(name))?;
        for change in changes.split("\n\n").filter(|change| !change.is_empty()) {
            let without = |sign| -> String {
                change.lines().filter(|line| !line.starts_with(sign)).flat_map(|line| [&line[1..], "\n"]).collect()
            };
            if text.matches(&without('+')).count() != 1 {
                return Err(format!("{name} does not have these lines exactly once:\n{}", without('+')).into());
            }
            text = text.replace(&without('+'), &without('-'));
        }
        fs::write(folder.join(name), text)?;
    }
    Ok(())
}
