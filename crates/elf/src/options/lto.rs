//! The options of link-time optimisation that only ELF has.

use tsugi_base::options::Spec;

use super::Options;
use super::table::add;

impl AsMut<tsugi_lto::Options> for Options {
    fn as_mut(&mut self) -> &mut tsugi_lto::Options {
        &mut self.lto
    }
}

pub const SHARED: &[Spec<Options>] = &tsugi_lto::specs();

pub const FROM_LLD: &[Spec<Options>] = &tsugi_lto::further_specs();

pub const SPECS: &[Spec<Options>] = &[
    Spec::flag("lto-match-source-files", "File patterns see the files that the generated code came from", |o| {
        o.lto_matches_source_files = true
    }),
    Spec::flag("no-lto-match-source-files", "They see the generated objects, as in GNU ld (the default)", |o| {
        o.lto_matches_source_files = false
    }),
    Spec::value("lto-backend", "builtin", "Compile RV32 bitcode with Tsugi's own back end", |o, v| {
        o.compiles_bitcode = v.path().as_os_str() == "builtin";
        if o.compiles_bitcode { Ok(()) } else { Err("the only back end is `builtin`".into()) }
    }),
    Spec::value("lto-isa", "FILE", "Give that back end the custom instructions in FILE", |o, v| {
        add(&mut o.lto_isa, v.path())
    }),
];
