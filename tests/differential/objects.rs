//! The assembly text of three objects. `a_root`, `b_root` and `c_root` point at most of what each one defines.

use crate::code;
use crate::plan::{Feature, Kind, Plan};

/// Name, flags and type of sections that no generated script mentions.
const ORPHANS: &[(&str, &str, &str)] = &[
    (".stray_code", "ax", "progbits"),
    (".stray_constants", "a", "progbits"),
    (".stray_data", "aw", "progbits"),
    (".stray_zeros", "aw", "nobits"),
    (".stray_constant_zeros", "a", "nobits"),
    (".stray_writable_code", "awx", "progbits"),
    (".stray_unloaded", "", "progbits"),
    (".note.stray", "a", "note"),
    (".init_array", "aw", "init_array"),
    (".sdata", "aw", "progbits"),
    (".sbss", "aw", "nobits"),
    (".srodata", "a", "progbits"),
    ("identifier", "a", "progbits"),
];

const WORDS: &[&str] = &["", "r", "or", "error", "an error", "terror", "mirror", "ok", "look", "book", "12345678"];

pub fn files(plan: &Plan) -> Vec<(String, String)> {
    ["a", "b", "c"].map(|stem| (format!("{stem}.s"), Object::write(plan, stem))).into()
}

struct Object<'a> {
    plan: &'a Plan,
    stem: &'a str,
    lines: Vec<String>,
    /// The body of the root section.
    references: Vec<String>,
}

impl Object<'_> {
    fn write(plan: &Plan, stem: &str) -> String {
        let mut object = Object { plan, stem, lines: code::preamble(plan), references: Vec::new() };
        if stem == "a" {
            object.open(".text.start", "ax", "progbits", 4);
            object.lines.push(".globl _start; _start: .long a_root, b_root, c_root".into());
        }
        for kind in &plan.kinds {
            object.pieces(kind);
        }
        object.special_sections();
        if plan.has(Feature::Commons) {
            object.commons();
        }
        if plan.has(Feature::Merging) {
            object.strings();
            object.constants();
        }
        for function in code::functions(plan, stem) {
            object.lines.push(function.text);
            object.refer(function.name);
        }
        object.open(".text.root", "ax", "progbits", 4);
        object.lines.push(format!(".globl {stem}_root; {stem}_root:"));
        [object.lines, object.references].concat().join("\n") + "\n.long 0\n"
    }

    fn open(&mut self, name: &str, flags: &str, kind: &str, alignment: u32) {
        self.lines.push(format!(".section {name},\"{flags}\",%{kind}; .balign {alignment}"));
    }

    fn refer(&mut self, symbol: String) {
        if !self.plan.sometimes(Feature::Collection, 35) {
            self.references.push(format!(".long {symbol}"));
        }
    }

    /// A section with one symbol and a few bytes.
    fn piece(&mut self, name: &str, flags: &str, kind: &str) {
        let plan = self.plan;
        let unit = if flags.contains('x') || !matches!(kind, "progbits" | "nobits") { 4 } else { 1 };
        self.open(name, flags, kind, if plan.chance(50) { plan.alignment() } else { unit });
        let size = if plan.sometimes(Feature::EmptySections, 30) { 0 } else { unit * (1 + plan.below(24)) };
        let byte = if matches!(kind, "nobits" | "note") { 0 } else { 1 + plan.below(255) };
        // A note is a list of records, and twelve zeros make one.
        let size = if kind == "note" { 12 } else { size };
        let symbol = format!("{}{}", self.stem, name.replace('.', "_"));
        self.lines.push(format!(".globl {symbol}; {symbol}: .fill {size},1,{byte}"));
        if flags.contains('T') {
            self.references.push(code::thread_local_access(plan, &symbol));
        } else if flags.contains('a') && (name != ".junk" || plan.chance(2)) {
            self.refer(symbol);
        }
    }

    fn pieces(&mut self, kind: &Kind) {
        let plan = self.plan;
        let count = if plan.has(Feature::Patterns) { plan.below(4) } else { plan.pick(&[0, 1, 1, 2]) };
        for index in plan.sample(&[0, 1, 2, 3, 4, 5, 6, 7, 8], count) {
            let flags = if kind.name == ".table" && plan.sometimes(Feature::OnlyIf, 20) { "aw" } else { kind.flags };
            self.piece(&format!("{}.{index}", kind.name), flags, if kind.has_contents { "progbits" } else { "nobits" });
        }
    }

    fn special_sections(&mut self) {
        let plan = self.plan;
        if plan.has(Feature::Orphans) {
            for (name, flags, kind) in plan.sample(ORPHANS, plan.below(3)) {
                self.piece(name, flags, kind);
                if name == "identifier" {
                    self.refer("__start_identifier, __stop_identifier".into());
                }
            }
        }
        for (feature, name, flags) in [
            (Feature::Overlays, ".bank0", "ax"),
            (Feature::Overlays, ".bank1", "ax"),
            (Feature::Overlays, ".bank2", "aw"),
            (Feature::Insert, ".inserted", "a"),
            (Feature::Discard, ".junk", "a"),
        ] {
            if plan.sometimes(feature, 60) {
                self.piece(name, flags, "progbits");
            }
        }
        if plan.sometimes(Feature::Provide, 50) {
            self.refer(format!("provided{}", plan.below(3)));
        }
        if self.stem == "b" && plan.sometimes(Feature::Provide, 40) {
            self.lines.push(format!(".text; .globl provided{0}; provided{0}: .long 0", plan.below(3)));
        }
    }

    fn commons(&mut self) {
        let plan = self.plan;
        let own = |name| format!("{}_{name}{}", self.stem, plan.below(100));
        let names = ["shared".into(), "errno".into(), own("buffer"), own("count"), own("state"), own("x"), own("lock")];
        for name in plan.sample(&names, plan.below(6)) {
            self.lines.push(format!(".comm {name},{},{}", 1 + plan.below(40), 1 << plan.below(6)));
            self.refer(name);
        }
    }

    /// One entry of a mergeable section. The assembler refers to it by symbol, or by section and offset.
    fn entry(&mut self, alignment: u32, data: String) {
        let label = format!("{}{}_entry{}", self.plan.pick(&[".L", ""]), self.stem, self.lines.len());
        self.lines.push(format!(".balign {alignment}; {label}: {data}"));
        self.refer(label);
    }

    fn strings(&mut self) {
        let plan = self.plan;
        for index in 0..plan.below(3) {
            let (width, alignment) = plan.pick(&[(1, 1), (1, 1), (1, 4), (1, 8), (2, 2), (4, 4)]);
            self.lines.push(format!(".section .rodata.{index}.str{width}.{alignment},\"aMS\",%progbits,{width}"));
            for _ in 0..=plan.below(4) {
                self.entry(alignment, format!(".string{} \"{}\"", width * 8, plan.pick(WORDS)));
            }
        }
    }

    fn constants(&mut self) {
        let plan = self.plan;
        for size in plan.sample(&[4, 8, 16], plan.below(3)) {
            self.lines.push(format!(".section .rodata.cst{size},\"aM\",%progbits,{size}"));
            for _ in 0..=plan.below(3) {
                self.entry(size, format!(".fill {size},1,{}", plan.below(4)));
            }
        }
    }
}
