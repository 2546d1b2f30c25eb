//! One run of a plugin, as the linker sees it.

use std::io::BufReader;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};
use std::{env, fs};

use bstr::{BString, ByteSlice};
use tempfile::TempDir;
use tsugi_base::diagnostics::Severity;
use tsugi_base::files::ledger;
use tsugi_base::{Diagnostic, Diagnostics, Error, Result, diagnostics};

use crate::protocol::{self, Level, OutputKind, Reply, Request, Resolution, Setup, Symbol};
use crate::side_files::SideFiles;
use crate::{Compiler, Ir, Options, helper, locate};

/// What all the units of a link share.
pub struct Job<'j> {
    pub options: &'j Options,
    pub output: &'j Path,
    pub output_kind: OutputKind,
    pub wrapped: Vec<String>,
    pub threads: Option<NonZeroUsize>,
    pub diagnostics: &'j Diagnostics,
}

/// Intermediate code, and where a plugin can read it.
pub struct Source<'s> {
    /// For messages.
    pub name: String,
    pub ir: Ir<'s>,
    pub path: PathBuf,
    pub offset: u64,
}

pub struct Generated {
    pub name: Vec<u8>,
    pub bytes: Vec<u8>,
}

pub struct Unit<'j> {
    job: &'j Job<'j>,
    plugin: PathBuf,
    helper: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
    folder: TempDir,
    side_files: SideFiles,
    claim_count: usize,
    has_failed: bool,
}

fn bytes_of(path: &Path) -> Vec<u8> {
    path.as_os_str().as_encoded_bytes().to_vec()
}

impl<'j> Unit<'j> {
    /// `newest`, which messages call `name`, chooses the plugin. A link has one main unit at most; any others are
    /// compiled apart from it.
    pub fn start(job: &'j Job<'j>, name: &str, newest: Ir<'_>, is_main: bool) -> Result<Self> {
        if newest.compiler == Compiler::Llvm {
            job.options.check_for_llvm()?;
        }
        let (named, mut options) = job.options.plugin(newest.compiler);
        let plugin = match (named, newest.compiler) {
            // The loader would look for a bare name only among the system's libraries.
            (Some(path), _) if path.is_file() => Path::new(".").join(path),
            (Some(path), _) => path,
            (None, Compiler::Gcc) => {
                let error = format!("{name}: it holds only GCC's intermediate code, and no plugin is named");
                let remedy =
                    "link through gcc, which passes -plugin; or compile it without -flto, or with -ffat-lto-objects";
                return Err(Diagnostic::error(error).note(remedy).into());
            }
            (None, Compiler::Llvm) => {
                newest.names(&name)?;
                let unknown = || Error::new(format!("{name}: no LLVM made this bitcode; --lto-plugin names a plugin"));
                locate::llvm_plugin(newest.llvm_version().ok_or_else(unknown)?, name)?
            }
        };
        if let (Compiler::Llvm, Some(count)) = (newest.compiler, job.threads) {
            options.insert(0, format!("jobs={count}").into());
        }
        let cannot_start = |error| Error::new(format!("cannot start a process for {}: {error}", plugin.display()));
        let folder = tempfile::Builder::new().prefix("tsugi-").tempdir().map_err(cannot_start)?;
        ledger::add_input(&plugin);
        let mut side_files = SideFiles::new(folder.path(), &options);
        let output = side_files.divert(&mut options, job.output)?;
        ledger::check_before_plugin()?;
        let mut command = helper::command(folder.path()).map_err(cannot_start)?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        if let Some(mut flags) = env::var_os("COLLECT_GCC_OPTIONS").filter(|_| !is_main) {
            // Between partitions GCC makes local names global, and those of two units could clash.
            flags.push(" '-flto-partition=one'");
            command.env("COLLECT_GCC_OPTIONS", flags);
        }
        tsugi_sys::jobs::share_with(&mut command);
        let mut helper = command.spawn().map_err(cannot_start)?;
        let (requests, replies) = helper.stdin.take().zip(helper.stdout.take()).expect("both are piped");
        let setup = Setup {
            plugin: bytes_of(&plugin),
            options: options.into_iter().map(BString::into).collect(),
            output: bytes_of(&output),
            output_kind: job.output_kind,
            wrapped: job.wrapped.clone(),
            temporary_folder: bytes_of(folder.path()),
        };
        let replies = BufReader::new(replies);
        let mut unit =
            Self { job, plugin, helper, requests, replies, folder, side_files, claim_count: 0, has_failed: false };
        unit.ask(&Request::Load(setup), None)?;
        Ok(unit)
    }

    /// Adds a file to the unit, and gives its global symbols.
    pub fn claim(&mut self, source: &Source<'_>) -> Result<Vec<Symbol>> {
        let (mut path, mut offset) = (tsugi_sys::reading::real_path(&source.path).into_owned(), source.offset);
        self.claim_count += 1;
        // It came through a pipe, or goes by a name that is not its path.
        if !path.is_file() {
            (path, offset) = (self.folder.path().join(format!("input-{}.o", self.claim_count)), 0);
            fs::write(&path, source.ir.bytes).map_err(|error| tsugi_base::files::cannot_write(&path, error))?;
        }
        self.side_files.expect_beside(&path);
        let request = Request::Claim { path: bytes_of(&path), offset, size: source.ir.bytes.len() as u64 };
        match self.ask(&request, Some(&source.name))? {
            Some(Reply::Claimed(Some(symbols))) => Ok(symbols),
            _ => Err(Error::new(format!("{}: {} cannot read it", source.name, self.plugin.display()))),
        }
    }

    /// `resolutions` follows the claimed files and their symbols. A plugin that stops early gives no objects.
    pub fn compile(mut self, resolutions: Vec<Vec<Resolution>>) -> Result<Vec<Generated>> {
        // GCC takes job slots itself, and our threads only wait.
        tsugi_sys::jobs::release();
        tsugi_base::progress::set("link-time optimisation");
        ledger::check_before_plugin()?;
        let answer = self.ask(&Request::Compile(resolutions), None);
        // What `--save-temps` keeps helps most when the plugin has failed.
        self.side_files.collect()?;
        let paths = match answer? {
            Some(Reply::Compiled(paths)) => paths,
            _ if self.job.options.stops_early() => Vec::new(),
            _ => return Err(Error::new(format!("{} ended without generating code", self.plugin.display()))),
        };
        let read = |name: Vec<u8>| match fs::read(name.to_path_lossy()) {
            Ok(bytes) => Ok(Generated { name: bytes_of(&self.side_files.final_path(&name.to_path_lossy())), bytes }),
            Err(error) => Err(Error::new(format!("cannot read the generated object {}: {error}", name.as_bstr()))),
        };
        paths.into_iter().map(read).collect()
    }

    /// The answer; `None` if the plugin ended the helper in good order.
    fn ask(&mut self, request: &Request, file: Option<&str>) -> Result<Option<Reply>> {
        // A helper that has gone shows in the missing answer.
        let _ = protocol::send(&mut self.requests, request);
        let subject = file.map_or_else(|| self.plugin.file_name().unwrap_or_default().to_string_lossy(), Into::into);
        let answer = loop {
            match protocol::receive(&mut self.replies) {
                Ok(Reply::Message(Level::Information, text)) => diagnostics::print_to_stderr(&format!("{text}\n")),
                Ok(Reply::Message(level, text)) => {
                    let severity = Severity::error_if(level == Level::Error);
                    let mut lines = text.lines();
                    let title =
                        Diagnostic::of_severity(severity, format!("{subject}: {}", lines.next().unwrap_or_default()))
                            .of_lint("lto-plugin");
                    self.job.diagnostics.report(lines.fold(title, |message, line| message.note(line)));
                    self.has_failed |= level == Level::Error;
                }
                other => break other.ok(),
            }
        };
        if self.has_failed {
            return Err(Error::default());
        }
        if answer.is_none()
            && let Ok(status) = self.helper.wait()
            && !status.success()
        {
            self.has_failed = true;
            return Err(Error::new(format!("{subject}: the plugin ended with {status}")));
        }
        Ok(answer)
    }
}

impl Drop for Unit<'_> {
    fn drop(&mut self) {
        // What goes wrong here has been reported, or no longer matters.
        let _ = self.ask(&Request::CleanUp, None);
        let _ = self.helper.wait();
    }
}
