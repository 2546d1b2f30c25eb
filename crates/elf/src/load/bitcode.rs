//! `--lto-backend=builtin`: RV32 bitcode becomes an object as it is read, and is linked like any other.

use tsugi_base::{Result, text};
use tsugi_codegen::Isa;
use tsugi_layout::InputFile;

use crate::format::Object;
use crate::options::Options;

pub struct Backend {
    for_files: tsugi_codegen::Options,
    /// Members are parsed under a lock, so each is compiled on one thread, beside the others.
    for_members: tsugi_codegen::Options,
}

impl Backend {
    pub fn new(options: &Options) -> Result<Self> {
        let settings = |is_sequential| -> Result<_> {
            let mut isa = Isa::default();
            for path in &options.lto_isa {
                isa.extend(text::read(path)?.into_source(path))?;
            }
            // Clang's -ffunction-sections does not reach the bitcode, and collection needs it.
            let (function_sections, data_sections) = (options.collects_garbage, options.collects_garbage);
            // A member may be compiled ahead and never taken, and its warnings then concern nobody.
            Ok(tsugi_codegen::Options {
                isa,
                function_sections,
                data_sections,
                is_sequential,
                leaves_warnings_to_linker: true,
                ..Default::default()
            })
        };
        Ok(Self { for_files: settings(false)?, for_members: settings(true)? })
    }
}

/// Parses an object, which may be bitcode if there is a back end.
pub fn parse_object(origin: InputFile<'static>, data: &'static [u8], backend: Option<&Backend>) -> Result<Object> {
    let Some(backend) = backend.filter(|_| tsugi_bitcode::is_bitcode(data)) else { return Object::parse(origin, data) };
    let options = if origin.archive.is_some() { &backend.for_members } else { &backend.for_files };
    Object::parse(origin, tsugi_codegen::compile(&origin.to_string(), data, options)?.bytes.leak())
}
