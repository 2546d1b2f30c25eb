//! `-g`: GDB in a firmware that was linked from bitcode, and the form of what is written.

use crate::Trials;
use crate::workshop::{BOARD, Workshop, project_file};

const SOURCE: &str = include_str!("firmware/debugged.c");

pub fn add(trials: &mut Trials) {
    for (name, march, options, link_options) in [
        ("unoptimised", "rv32i", "-O0 -g", ""),
        ("small", "rv32imac", "-Os -g", ""),
        ("shrunk", "rv32ec", "-O2 -gdwarf-4", "--shrink"),
    ] {
        trials.add(&format!("debugging/gdb-{name}"), move |workshop| session(workshop, march, options, link_options));
    }
    trials.add("debugging/sound-and-changes-no-code", sound_and_harmless);
}

fn line_of(marker: &str) -> usize {
    SOURCE.lines().position(|line| line.contains(marker)).unwrap() + 1
}

fn session(workshop: &Workshop, march: &str, options: &str, link_options: &str) {
    workshop.run(&format!("tsugi {} {link_options} -o out", workshop.firmware(march, options, "debugged")));
    let [stop, inlined, outer, main] = ["BREAK", "INLINED CALL", "OUTER CALL", "MAIN CALL"].map(line_of);
    // Each command, and the parts of what it must print.
    let dialogue: [(&str, &[&str]); _] = [
        (&format!("target remote | exec {BOARD} -serial none -gdb stdio -S -kernel out"), &[]),
        (&format!("break debugged.c:{stop}"), &[]),
        ("continue", &["record (sample=32, stamp=4294967298)", &format!("debugged.c:{stop}\n")]),
        ("print total", &["= 1000\n"]),
        (
            "print sensor",
            &["\"probe\", mode = BUSY, gain = 5, bias = -3, history = {1, 2, 3}, next = 0x8", "<sensor>}"],
        ),
        (
            "backtrace",
            &[
                "#0  record (sample=32",
                &format!("scale (raw=8) at debugged.c:{inlined}\n"),
                &format!("#2  measure (channel=7) at debugged.c:{outer}\n"),
                &format!("in main () at debugged.c:{main}\n"),
            ],
        ),
        ("step", &[&format!("{}\t", stop + 1)]),
        ("print total", &["= 1032\n"]),
        ("up", &[]),
        ("print scaled", &["= 32\n"]),
        ("up", &[]),
        ("print buffer", &["= \"abc\"\n"]),
        ("continue", &["record (sample=32"]),
        ("print count", &["= 1\n"]),
        ("print sensor.next->mode", &["= IDLE\n"]),
        ("ptype record", &["int (int, long long)"]),
        ("finish", &["Value returned"]),
    ];
    workshop.write(
        "commands",
        dialogue.iter().map(|(command, _)| format!("{command}\necho <>\n")).collect::<String>() + "kill\n",
    );
    // GDB counts the end of the emulator as an error.
    let output = workshop.attempt("gdb-multiarch -nx -batch -x commands out");
    let (said, complaints) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert_eq!(said.matches("<>").count(), dialogue.len(), "{said}{complaints}");
    for ((command, parts), answer) in dialogue.iter().zip(said.split("<>")) {
        parts.iter().for_each(|part| assert!(answer.contains(part), "`{command}` should print {part:?}:\n{said}"));
    }
}

fn sound_and_harmless(workshop: &Workshop) {
    for entry in project_file("tests/back_end/programs").read_dir().unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        workshop.copy(&format!("tests/back_end/programs/{name}"), &name);
        workshop.clang("rv32imac", &format!("-fno-exceptions -Os -g {name} -o with.bc"));
        workshop.run("opt-22 -strip-debug with.bc -o without.bc");
        let [with, without] = ["with", "without"].map(|stem| {
            workshop.run(&format!("tsugi compile {stem}.bc"));
            workshop.image(&format!("-j .text* {stem}.o"))
        });
        assert!(with == without && !with.is_empty(), "{name}");
        assert!(workshop.run("llvm-dwarfdump-22 --verify with.o").contains("unit: 1 / 1"), "{name}");
    }
}
