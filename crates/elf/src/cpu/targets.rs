//! Finds the target of a link among those of all CPUs.

use std::cmp::Reverse;

use tsugi_base::{Result, bail};

use super::FAMILIES;
use crate::format::{ByteOrder, Identity};
use crate::options::Options;
use crate::target::Target;

/// The formats and the emulations, each as one line.
pub fn supported() -> (String, String) {
    let mut formats: Vec<&str> = all().map(|target| target.format).collect();
    formats.dedup();
    (
        formats.join(" ") + " binary ihex srec",
        all().flat_map(|target| target.emulations).copied().collect::<Vec<_>>().join(" "),
    )
}

/// For messages.
pub fn describe(identity: Identity) -> String {
    let Identity { machine, is_64, order } = identity;
    of_object(identity).map(|target| target.description.to_owned()).unwrap_or_else(|| {
        let name = machine.name().map_or_else(|| format!("machine {}", machine.0), str::to_owned);
        format!("{}-bit {}{name}", if is_64 { 64 } else { 32 }, if order.is_big() { "big-endian " } else { "" })
    })
}

/// Whether the program's name or the dynamic loader's says that the link is for Linux.
pub fn names_linux(options: &Options) -> bool {
    let is_loader = |path: &String| path.contains("ld-linux") || path.contains("ld-musl");
    program_name().contains("-linux-") || (options.dynamic.interpreter.iter().any(is_loader) && !options.has_script())
}

/// Whether the program's name is that of a GNU ld which has no use for RELRO, and ignores `-z relro`.
pub fn names_bare_metal() -> bool {
    let name = program_name();
    name.contains("-elf-") || name.contains("-eabi-")
}

fn program_name() -> String {
    let program = std::path::PathBuf::from(std::env::args_os().next().unwrap_or_default());
    program.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Without `-m`, the first one that fits the objects is used.
fn all() -> impl Iterator<Item = Target> {
    FAMILIES.iter().flat_map(|family| family.targets).copied()
}

pub fn of_emulation(name: &str) -> Result<Target> {
    match all().find(|target| target.emulations.contains(&name)) {
        Some(target) => Ok(target),
        None => bail!("unknown emulation `{name}`; -m takes: {}", supported().1),
    }
}

pub fn of_object(identity: Identity) -> Option<Target> {
    all().find(|target| target.identity() == identity)
}

/// The target for the same CPU and system.
pub fn in_order(target: Target, order: ByteOrder) -> Option<Target> {
    let wanted = Identity { order, ..target.identity() };
    let twin = || all().find(|other| other.identity() == wanted && other.is_linux == target.is_linux);
    if target.order == order { Some(target) } else { twin() }
}

/// Whether a library may suit the link. Unless an option or the target says big-endian, a script still may.
pub fn may_join(library: Identity, target: Target, options: &Options) -> bool {
    let is_open = options.emulation.is_some() && options.has_script() && !target.order.is_big();
    let order = options.is_big_endian.map_or(if is_open { library.order } else { target.order }, ByteOrder::big_if);
    library == Identity { order, ..target.identity() }
}

pub fn of_format(name: &str) -> Option<Target> {
    all().find(|target| target.format == name)
}

/// The target where no object tells: the one in the program's name, as in `aarch64-linux-gnu-ld`, or the host's.
pub fn assumed() -> Option<Target> {
    let of_name = |name: &str| {
        let fitting = all().filter(|target| name.starts_with(target.tool_prefix));
        fitting.min_by_key(|target| Reverse(target.tool_prefix.len()))
    };
    of_name(&program_name()).or_else(|| of_name(std::env::consts::ARCH))
}

/// Without `-m`, a CPU whose usual target is bare metal keeps that unless something names Linux.
pub fn for_system(usual: Target, options: &Options) -> Target {
    let is_open = options.emulation.is_none() && !usual.is_linux && names_linux(options);
    all().find(|other| is_open && other.format == usual.format && other.is_linux).unwrap_or(usual)
}
