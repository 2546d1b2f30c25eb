//! A compiler's plugin, as a shared library of the host.

use std::env;
use std::process::Command;

use object::read::elf::{ElfFile32, SectionHeader};
use object::{Endianness, Object, ObjectSection, elf};

use crate::{Project, printed};

/// Under Wine no compiler can be run, so `TSUGI_TEST_PLUGINS` lists builds of `plugin.c`.
fn plugins(project: &Project) -> Vec<String> {
    if let Ok(list) = env::var("TSUGI_TEST_PLUGINS") {
        return list.split(';').map(String::from).collect();
    }
    project.write("plugin.c", include_str!("plugin.c"));
    let name = format!("plugin.{}", env::consts::DLL_EXTENSION);
    let mut compiler = Command::new(if cfg!(windows) { "gcc" } else { "cc" });
    compiler.args(["-shared", "-fPIC", "-Wall", "-Werror", "plugin.c", "-o", &name]).current_dir(project.path(""));
    printed(compiler.output().unwrap(), 0);
    vec![name]
}

/// An object that is marked as GCC marks its intermediate code.
fn intermediate_code(project: &Project) -> Vec<u8> {
    project.write("mark.ld", "SECTIONS { .gnu.lto_main : { *(.data) } }");
    project.succeed(&["-r", "-Tmark.ld", "a.o", "-o", "marked.o"]);
    let mut bytes = project.read("marked.o");
    let file = ElfFile32::<Endianness>::parse(&*bytes).unwrap();
    let section = file.section_by_name(".gnu.lto_main").unwrap();
    assert!(section.size() > 0 && section.elf_section_header().sh_type(file.endian()) == elf::SHT_PROGBITS);
    let flags = (&raw const section.elf_section_header().sh_flags).addr() - bytes.as_ptr().addr();
    bytes[flags..][..4].copy_from_slice(&(elf::SHF_EXCLUDE.0 as u32).to_le_bytes());
    bytes
}

#[test]
fn a_plugin_reads_its_file_reports_and_adds_an_object() {
    let project = Project::new();
    project.write("größe.o", intermediate_code(&project));
    for plugin in plugins(&project) {
        let link = ["-Tboard.ld", "-plugin", &plugin, "-plugin-opt=b.o", "größe.o", "--oformat=binary"];
        let said = project.succeed(&link);
        assert!(said.contains("read ELF, 1 2 3 4 5 6.5 end") && said.contains("noise"), "{plugin}: {said}");
        assert_eq!(project.text("a.out"), "BBBB");
    }
}
