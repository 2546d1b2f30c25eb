//! Paths as each host spells them.

use std::path::MAIN_SEPARATOR_STR;
use std::process::Command;

use crate::{Project, TSUGI, printed};

fn native(path: &str) -> String {
    path.replace('/', MAIN_SEPARATOR_STR)
}

fn archive(magic: &str, member: &str, size: usize, contents: &[u8]) -> Vec<u8> {
    [format!("{magic}\n{:<48}{size:<10}`\n", format!("{member}/")).as_bytes(), contents].concat()
}

#[test]
fn a_pattern_matches_with_either_separator() {
    let project = Project::new();
    project.object("drivers/c.o", b"CCCC");
    let object = project.read("b.o");
    project.write("lib/libb.a", archive("!<arch>", "b.o", object.len(), &object));
    let inputs = ["a.o", "-Llib", "--whole-archive", "-lb", &native("drivers/c.o")];
    for rules in ["drivers/*.o(.data) *lib/libb.a:b.o(.data)".into(), native("drivers/*.o(.data) *lib/libb.a:(.data)")]
    {
        project.write("t.ld", format!("SECTIONS {{ .data : {{ {rules} *(.data) }} }}"));
        assert_eq!(project.image(&[&["-Tt.ld", "-Map=map"], &inputs[..]].concat()), "CCCCBBBBAAAA");
        let map = project.text("map");
        assert!(map.contains("drivers/c.o") && map.contains("lib/libb.a(b.o)"), "{map}");
    }
}

#[test]
fn a_script_names_files_by_their_full_paths() {
    let project = Project::new();
    project.write("parts/more.ld", "SECTIONS { .data : { *(.data) } }");
    let full = |name| project.path(name).display().to_string();
    let (b, more) = (full("b.o"), full("parts/more.ld"));
    project.write(
        "t.ld",
        format!("INPUT(\"{}\") SECTIONS {{ .first : {{ \"{b}\"(.data) }} }} INCLUDE \"{more}\"", full("a.o")),
    );
    assert_eq!(project.image(&["-Tt.ld", &b]), "BBBBAAAA");
}

#[test]
fn a_thin_archive_in_a_folder_finds_its_member() {
    let project = Project::new();
    project.object("lib/c.o", b"CCCC");
    project.write("lib/thin.a", archive("!<thin>", "c.o", project.read("lib/c.o").len(), b""));
    let link = ["-Tboard.ld", "a.o", "--whole-archive", &native("lib/thin.a"), "--dependency-file=d"];
    assert_eq!(project.image(&link), "AAAACCCC");
    assert!(project.text("d").contains("lib/c.o"), "{}", project.text("d"));
}

#[test]
fn long_paths_with_spaces_and_any_letters_are_read_and_written() {
    let project = Project::new();
    let folder = "größe ファイル eines sehr langen Ordners/".repeat(8);
    let [object, image, map] = ["c.o", "image.bin", "image.map"].map(|name| format!("{folder}{name}"));
    project.object(&object, b"CCCC");
    project.write("arguments", format!("\"{}\"", project.path(&object).display()));
    for _ in ["fresh", "relinked"] {
        project.succeed(&["-Tboard.ld", "@arguments", "--oformat=binary", "-o", &native(&image), "-Map", &map]);
        assert_eq!(project.text(&image), "CCCC");
    }
    assert!(project.text(&map).contains("größe ファイル"));
}

#[test]
fn a_dependency_file_spells_a_full_path_as_make_reads_it() {
    let project = Project::new();
    let full = project.path("a.o").display().to_string();
    project.succeed(&["-Tboard.ld", &full, "--dependency-file=d"]);
    let line = format!("\n{}:\n", full.replace('\\', "/").replace(' ', "\\ "));
    assert!(project.text("d").contains(&line), "{}", project.text("d"));
}

#[test]
fn a_packed_link_is_repeated_without_its_inputs() {
    let project = Project::new();
    project.object("lib/c.o", b"CCCC");
    let (full, output) = (project.path("a.o").display().to_string(), native("lib/out.elf"));
    project.succeed(&["-Tboard.ld", &full, &native("lib/c.o"), "-o", &output, "--reproduce=link.tar"]);
    let (packed, expected) = (project.read("link.tar"), project.read("lib/out.elf"));
    drop(project);

    let elsewhere = tempfile::tempdir().unwrap();
    tar::Archive::new(&packed[..]).unpack(elsewhere.path()).unwrap();
    let folder = elsewhere.path().join("link");
    printed(Command::new(TSUGI).arg("@response.txt").current_dir(&folder).output().unwrap(), 0);
    assert_eq!(std::fs::read(folder.join("out.elf")).unwrap(), expected);
}

#[test]
fn an_input_is_safe_under_each_of_its_names() {
    let project = Project::new();
    let (before, full) = (project.read("a.o"), project.path("a.o").display().to_string());
    std::fs::hard_link(project.path("a.o"), project.path("linked.o")).unwrap();
    let names = [full.as_str(), "./a.o", "linked.o", "A.O", "a.o."];
    for name in names.into_iter().filter(|name| project.path(name).exists()) {
        project.refuse(&["-Tboard.ld", "a.o", "-o", name], "is also an input");
        assert_eq!(project.read("a.o"), before);
    }
}

#[test]
#[cfg(any(windows, target_os = "macos"))]
fn two_new_outputs_may_not_differ_only_in_case() {
    Project::new().refuse(&["-Tboard.ld", "a.o", "-o", "app", "-Map=APP"], "would both write");
}

#[test]
fn the_null_device_takes_several_outputs() {
    let (project, null) = (Project::new(), if cfg!(windows) { "NUL" } else { "/dev/null" });
    project.succeed(&["-Tboard.ld", "a.o", "-o", null, "-Map", null]);
    assert!(!project.has_unfinished_file());
}
