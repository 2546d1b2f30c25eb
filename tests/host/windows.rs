//! Files that are held open, Ctrl-C, and paths that only Windows has.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::Read;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::process::{Child, Stdio};
use std::ptr;

use windows_sys::Win32::System::Console::CTRL_BREAK_EVENT;
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleA, GetProcAddress};
use windows_sys::Win32::System::Threading::{CreateRemoteThread, LPTHREAD_START_ROUTINE};

use crate::Project;

/// As `fopen` shares a file: others may read and write it, but not remove it.
const SHARED_AS_BY_A_DEBUGGER: u32 = 3;

#[test]
fn an_output_that_a_debugger_holds_is_named_and_stays_whole() {
    let project = Project::new();
    assert_eq!(project.image(&["-Tboard.ld", "a.o"]), "AAAA");
    let held = File::options().read(true).share_mode(SHARED_AS_BY_A_DEBUGGER).open(project.path("image.bin")).unwrap();
    let link = ["-Tboard.ld", "b.o", "--oformat=binary", "-o", "image.bin"];
    project.refuse(&link, "cannot write image.bin: another program, such as a debugger, holds it open");
    project.refuse(&["-Tboard.ld", "missing.o", "-o", "image.bin"], "image.bin is left from an earlier link");
    assert_eq!(project.text("image.bin"), "AAAA");
    drop(held);
    assert_eq!(project.image(&["-Tboard.ld", "b.o"]), "BBBB");
}

/// Starts the thread that a console would start. Under Wine a test has no console to ask.
fn interrupt(child: &Child) {
    // SAFETY: the names are C strings. The routine has this type, and the same address in every process.
    unsafe {
        let routine = GetProcAddress(GetModuleHandleA(c"kernel32".as_ptr().cast()), c"CtrlRoutine".as_ptr().cast());
        let routine: LPTHREAD_START_ROUTINE = std::mem::transmute(routine.unwrap());
        let event = ptr::without_provenance(CTRL_BREAK_EVENT as usize);
        assert!(
            !CreateRemoteThread(child.as_raw_handle(), ptr::null(), 0, routine, event, 0, ptr::null_mut()).is_null()
        );
    }
}

#[test]
fn an_interrupted_link_leaves_no_file_and_returns_its_job_slot() {
    let project = Project::new();
    project.object("large.o", &[b'L'; 1 << 20]);
    let symbols: String = (0..20_000).map(|number| format!("symbol_{number} = {number};\n")).collect();
    project.write("symbols.ld", symbols);
    let (server, mut command) = (jobserver::Client::new(1).unwrap(), project.command(&["-Tboard.ld", "large.o"]));
    server.configure(&mut command);
    // The map does not fit in the pipe, so the link waits while its output is unfinished.
    command.args(["symbols.ld", "--print-map"]).stdout(Stdio::piped());
    let mut link = command.spawn().unwrap();
    link.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    assert!(project.has_unfinished_file());
    interrupt(&link);
    assert!(!link.wait().unwrap().success());
    assert!(!project.has_unfinished_file() && !project.path("a.out").exists());
    assert_eq!(server.available().unwrap(), 1);
}

#[test]
fn a_verbatim_path_is_a_name_like_any_other() {
    let project = Project::new();
    let verbatim = project.path("b.o").canonicalize().unwrap().display().to_string();
    assert!(verbatim.starts_with(r"\\?\"));
    project.write("t.ld", "SECTIONS { .data : { */b.o(.data) *(.data) } }");
    project.write("arguments", format!("\"{verbatim}\""));
    assert_eq!(project.image(&["-Tt.ld", "a.o", "@arguments"]), "BBBBAAAA");
}

#[test]
fn a_script_takes_a_drive_and_backslashes_without_quotes() {
    let project = Project::new();
    let [a, b] = ["a.o", "b.o"].map(|name| project.path(name).display().to_string());
    project.write("t.ld", format!("INPUT({a} {b}) SECTIONS {{ .data : {{ {b}(.data) *(.data) }} }}"));
    assert_eq!(project.image(&["-Tt.ld"]), "BBBBAAAA");
}

#[test]
fn a_rule_that_names_an_input_in_another_case_is_refused() {
    let project = Project::new();
    project.write("t.ld", "SECTIONS { .data : { B.o(.data) *(.data) } }");
    project.refuse(&["-Tt.ld", "a.o", "b.o"], "differ only in case");
}

/// `TSUGI_TEST_SHARE` names a folder as `\\host\share`.
#[test]
#[ignore = "needs a network share"]
fn a_share_is_read_and_written() {
    let (project, share) = (Project::new(), std::env::var("TSUGI_TEST_SHARE").unwrap());
    let [object, image] = ["b.o", "image.bin"].map(|name| format!(r"{share}\{name}"));
    std::fs::write(&object, project.read("b.o")).unwrap();
    project.write("t.ld", format!("SECTIONS {{ .data : {{ \"{object}\"(.data) *(.data) }} }}"));
    project.write("arguments", format!("a.o {object} -o {image}"));
    project.succeed(&["-Tt.ld", "@arguments", "--oformat=binary", "--reproduce=link.tar"]);
    assert_eq!(std::fs::read(&image).unwrap(), b"BBBBAAAA");
    project.refuse(&["-Tt.ld", &object, "-o", &object], "is also an input");
}
