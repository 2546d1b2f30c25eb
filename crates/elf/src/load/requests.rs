//! What scripts ask for besides the layout, and the target and format that follow from it.

use std::path::PathBuf;

use tsugi_base::{Diagnostic, Result, bail};
use tsugi_image::Form;
use tsugi_script::{Name, VersionNode};

use crate::cpu::targets;
use crate::format::ByteOrder;
use crate::options::{Format, Options};
use crate::target::Target;

#[derive(Default)]
pub struct Requests {
    pub entry: Option<String>,
    pub externs: Vec<String>,
    pub output: Option<PathBuf>,
    pub map: Option<PathBuf>,
    pub versions: Vec<VersionNode>,
    /// The dynamic lists.
    pub exported: Vec<VersionNode>,
    pub allocates_commons: bool,
    pub dissolves_groups: bool,
    pub(super) format: Option<Name>,
    pub(super) architecture: Option<Name>,
    /// Every file that was read.
    pub read: Vec<PathBuf>,
    /// Those of them that were given as inputs.
    pub linked: Vec<PathBuf>,
    /// The files that thin archives name, linked or not.
    pub thin_members: Vec<PathBuf>,
}

impl Requests {
    pub fn output_path(&self, options: &Options) -> PathBuf {
        options.output.clone().or_else(|| self.output.clone()).unwrap_or_else(|| "a.out".into())
    }

    /// `known` is the target that `-m` or the first object names.
    pub(super) fn choose_target(&self, known: Option<Target>, options: &Options) -> Result<(Target, Format)> {
        let requested = options.format.as_ref().or(self.format.as_ref().map(|name| &name.text));
        let of_format = requested.and_then(|name| targets::of_format(name));
        // Bitcode alone can only be for the back end's machine.
        let of_backend = targets::of_format("elf32-littleriscv").filter(|_| options.compiles_bitcode);
        // `-r -b binary` wraps a file for whichever machine the linker serves.
        let assumed = options.sections.is_relocatable.then(targets::assumed).flatten();
        let Some(target) =
            known.or(of_format).or(of_backend).or(assumed).map(|target| targets::for_system(target, options))
        else {
            bail!("no input is an object for a supported machine; name the target with -m")
        };
        let of_format = of_format.filter(|named| (named.machine, named.is_64) == (target.machine, target.is_64));
        let order = options.is_big_endian.map(ByteOrder::big_if).or(of_format.map(|named| named.order));
        let Some(target) = targets::in_order(target, order.unwrap_or(target.order)) else {
            bail!("`-EB` is not supported for {}", target.description)
        };
        let refuse = |message: String, name: Option<&Name>| {
            let error = Diagnostic::error(message);
            Err(match name {
                Some(name) => error.at(name.place.clone(), "").into(),
                None => error.into(),
            })
        };
        if let Some(name) = self.architecture.as_ref().filter(|name| !target.is_architecture(&name.text)) {
            return refuse(
                format!("the script is for `{}`, but the link is for {}", name.text, target.description),
                Some(name),
            );
        }
        let format = match requested.map(String::as_str) {
            Some("binary") => Format::Raw(Form::Binary),
            Some("ihex") => Format::Raw(Form::IntelHex),
            Some("srec") => Format::Raw(Form::SRecords),
            Some(other) if of_format.is_none() && other != "elf" => {
                let message = format!(
                    "the output format `{other}` is not supported for {}; it takes {}, binary, ihex or srec",
                    target.description, target.format
                );
                return refuse(message, self.format.as_ref().filter(|_| options.format.is_none()));
            }
            _ => Format::Elf,
        };
        Ok((target, format))
    }
}
