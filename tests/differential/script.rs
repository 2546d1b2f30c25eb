//! The linker script: regions, program headers, and an output section for each kind of input.

use tsugi_harness::Arch;

use crate::expressions::Scope;
use crate::plan::{Feature, Home, Kind, Plan};

/// Names and texts, in command-line order.
pub fn files(plan: &Plan) -> Vec<(String, String)> {
    let mut script = Script { plan, scope: Scope::new(plan), lines: Vec::new(), home: None, last_loaded: None };
    for (index, kind) in plan.kinds.iter().enumerate() {
        script.section(kind);
        if kind.home == Home::Rom && plan.kinds.get(index + 1).is_none_or(|next| next.home != Home::Rom) {
            script.unwinding_tables();
            script.overlay();
        }
        script.empty_section(kind.home);
        // Moving the counter between .tdata and .tbss only makes GNU ld refuse.
        if kind.name != ".tdata" {
            let statements = script.scope.statements();
            script.lines.extend(statements);
        }
    }
    script.lines.extend(script.scope.last_statements());
    if plan.has(Feature::Discard) {
        let rule = plan.pick(&["*(.junk)", "*(.junk .comment)", "*(.junk) *(.eh_frame .ARM.exidx*)", "b.o(.junk)"]);
        plan.insert_anywhere(&mut script.lines, format!("/DISCARD/ : {{ {rule} }}"));
    }
    let body = script.lines.join("\n  ");
    let main = format!("ENTRY(_start)\n{}{}SECTIONS {{\n  {body}\n}}\n", memory(plan), program_headers(plan));
    let mut files = vec![("link.ld".into(), main)];
    if plan.has(Feature::Insert) {
        files.insert(0, ("insert.ld".into(), insertion(plan)));
    }
    files
}

fn memory(plan: &Plan) -> String {
    if !plan.has_regions {
        return String::new();
    }
    let region = |home: Home| {
        let attributes = match home {
            _ if !plan.has(Feature::RegionAttributes) => plan.pick(&["(rwx)", "(rwx)", "(rwxa)"]),
            Home::Rom => plan.pick(&["(rx)", "(rx!w)", "(r)", "(rxai!w)", "(!w)"]),
            Home::Fast => plan.pick(&["", "(x)", "(wx)", "(i)"]),
            Home::Ram => plan.pick(&["(rw)", "(w!rx)", "(rwx)", "(a)", "(rw!x)"]),
        };
        let length = if plan.chance(1) { "256" } else { "256K" };
        format!("  {} {attributes} : ORIGIN = {:#x}, LENGTH = {length}\n", home.name(), plan.origin(home))
    };
    format!("MEMORY {{\n{}}}\nREGION_ALIAS(\"flash\", rom)\n", Home::ALL.map(region).concat())
}

fn program_headers(plan: &Plan) -> String {
    if !plan.has(Feature::ProgramHeaders) {
        return String::new();
    }
    let header = |home: Home| format!("{} PT_LOAD{}; ", home.name(), plan.pick(&["", "", " FLAGS(5)", " FLAGS(6)"]));
    let thread_locals = if plan.has(Feature::ThreadLocals) { "tls PT_TLS; " } else { "" };
    let overlay = if plan.has(Feature::Overlays) { "bank0 PT_LOAD; bank1 PT_LOAD; bank2 PT_LOAD; " } else { "" };
    format!("PHDRS {{ {}{overlay}{thread_locals}}}\n", Home::ALL.map(header).concat())
}

fn insertion(plan: &Plan) -> String {
    let anchor = plan.pick(&plan.kinds);
    let side = if anchor.name == ".text" { "AFTER" } else { plan.pick(&["BEFORE", "AFTER"]) };
    let region = if plan.has_regions && plan.chance(50) { format!(" > {}", anchor.home.name()) } else { String::new() };
    let before = plan.pick(&["", "before_inserted = .; ", ". = ALIGN(32); "]);
    format!(
        "SECTIONS {{ {before}.inserted : {{ inserted = .; *(.inserted) }}{region} }} INSERT {side} {};\n",
        anchor.name
    )
}

struct Script<'a> {
    plan: &'a Plan,
    scope: Scope<'a>,
    lines: Vec<String>,
    /// Where the previous section went.
    home: Option<Home>,
    last_loaded: Option<&'static str>,
}

impl Script<'_> {
    fn section(&mut self, kind: &Kind) {
        let (plan, name) = (self.plan, kind.name);
        let is_first_in_home = self.home.replace(kind.home) != Some(kind.home);
        let mut address = self.address(kind, is_first_in_home);
        if is_first_in_home && !plan.has_regions && address.is_empty() {
            self.lines.push(format!(". = {:#x};", plan.origin(kind.home)));
        }
        if name != ".text" && plan.sometimes(Feature::SectionTypes, 40) {
            address +=
                plan.pick(&[" (NOLOAD)", " (NOLOAD)", " (COPY)", " (INFO)", " (READONLY)", " (TYPE = SHT_PROGBITS)"]);
        }
        let (load_address, load_region) = self.load_address(kind);
        let mut attributes = load_address;
        if plan.sometimes(Feature::Alignments, 40) || plan.sometimes(Feature::LoadAddresses, 15) {
            attributes += &plan.pick(&[format!(" ALIGN({})", plan.alignment()), " ALIGN_WITH_INPUT".into()]);
        }
        // RISC-V code has only the padding for the alignment that it was assembled with.
        if plan.sometimes(Feature::Alignments, 20) && !(plan.is_riscv() && kind.flags.contains('x')) {
            attributes += &format!(" SUBALIGN({})", plan.alignment());
        }
        let mut tail = self.region(kind.home) + load_region + &self.segments(kind, is_first_in_home);
        if plan.sometimes(Feature::Fills, 50) {
            // The comma keeps the next statement out of the fill expression.
            tail += &format!(" ={},", self.fill());
        }
        let constraints: &[&str] =
            if name == ".table" && plan.has(Feature::OnlyIf) { &[" ONLY_IF_RO", " ONLY_IF_RW"] } else { &[""] };
        let body = self.body(kind);
        for constraint in constraints {
            self.lines.push(format!("{name}{address} :{attributes}{constraint} {{ {body} }}{tail}"));
        }
        self.scope.sections.push(name);
        if kind.has_contents {
            self.last_loaded = Some(name);
        }
    }

    /// What stands left of the colon.
    fn address(&self, kind: &Kind, is_first_in_home: bool) -> String {
        let plan = self.plan;
        if is_first_in_home {
            let start = plan.origin(kind.home) + plan.pick(&[0, 4, 0x100]);
            return if plan.sometimes(Feature::Addresses, 60) { format!(" {start:#x}") } else { String::new() };
        }
        if kind.name != ".tbss" && (plan.sometimes(Feature::Addresses, 50) || plan.sometimes(Feature::Alignments, 20)) {
            let previous = self.scope.sections.last().expect("the first section is the first in its home");
            let amount = plan.alignment();
            return plan.pick(&[
                " .".into(),
                format!(" ALIGN({amount})"),
                format!(" . + {amount}"),
                format!(" ADDR({previous}) + SIZEOF({previous}) + 0x1000"),
            ]);
        }
        String::new()
    }

    /// `AT(...)` or `AT> region`, or neither.
    fn load_address(&self, kind: &Kind) -> (String, &'static str) {
        let plan = self.plan;
        let usual = if kind.has_contents && kind.home != Home::Rom { 60 } else { 0 };
        let is_wanted = plan.chance(usual) || plan.sometimes(Feature::LoadAddresses, 45);
        let Some(previous) = self.last_loaded.filter(|_| is_wanted) else { return (String::new(), "") };
        if plan.has_regions && !plan.sometimes(Feature::LoadAddresses, 25) {
            return (String::new(), plan.pick(&[" AT> rom", " AT> flash"]));
        }
        // Orphans, tables and overlays may follow the previous section, so most addresses leave room.
        let after = format!("LOADADDR({previous}) + SIZEOF({previous})");
        let choices = [
            format!("{after} + 0x2001"),
            format!("ALIGN({after} + 1, 0x4000)"),
            format!("{:#x}", plan.origin(Home::Rom) + 0x4_0000 + 0x8000 * self.scope.sections.len() as u32),
            after,
        ];
        (format!(" AT({})", plan.pick(&choices)), "")
    }

    fn region(&self, home: Home) -> String {
        let is_named = self.plan.has_regions && !self.plan.sometimes(Feature::RegionAttributes, 60);
        if is_named { format!(" > {}", home.name()) } else { String::new() }
    }

    fn segments(&self, kind: &Kind, is_first_in_home: bool) -> String {
        let plan = self.plan;
        match kind.flags {
            _ if !plan.has(Feature::ProgramHeaders) => String::new(),
            "awT" => " :ram :tls".into(),
            _ if is_first_in_home || plan.has(Feature::ThreadLocals) || plan.chance(50) => {
                format!(" :{}", kind.home.name())
            }
            _ => String::new(),
        }
    }

    fn fill(&self) -> &'static str {
        self.plan.pick(&["0xff", "0x1234", "0xa1b2c3", "0xdeadbeef", "0x0102030405060708", "165", "0x10 + 1"])
    }

    fn body(&mut self, kind: &Kind) -> String {
        let plan = self.plan;
        let mut body = self.scope.statements();
        let selector = self.selector(kind.name);
        plan.insert_anywhere(&mut body, selector);
        if kind.name == ".bss" && plan.sometimes(Feature::Commons, 80) {
            plan.insert_anywhere(&mut body, plan.pick(&["*(COMMON)", "b.o(COMMON) *(COMMON)"]).into());
        }
        if kind.name == ".data" && plan.sometimes(Feature::Relaxation, 80) {
            plan.insert_anywhere(
                &mut body,
                format!("__global_pointer$ = . + {};", plan.pick(&["0", "0x7f0", "0x800"])),
            );
        }
        if plan.sometimes(Feature::Fills, 30) {
            plan.insert_anywhere(&mut body, format!("FILL({});", self.fill()));
        }
        if plan.sometimes(Feature::Fills, if kind.has_contents { 60 } else { 10 }) {
            let command =
                plan.pick(&["BYTE(0x1a5)", "SHORT(-2)", "LONG(.)", "LONG(b_root)", "QUAD(last)", "SQUAD(-1)"]);
            plan.insert_anywhere(&mut body, command.into());
        }
        if plan.sometimes(Feature::DotMoves, 15) {
            // A plain number is an offset in the section.
            body.push(". = MAX(., 0x400);".into());
        }
        body.join(" ")
    }

    fn selector(&self, name: &str) -> String {
        let plan = self.plan;
        let (all, rest) = (format!("{name}.*"), format!("*({name} {name}.*)"));
        if !plan.sometimes(Feature::Patterns, 75) {
            let is_kept = plan.sometimes(Feature::Collection, 20) || plan.sometimes(Feature::EmptySections, 30);
            return if is_kept { format!("KEEP({rest})") } else { rest };
        }
        let first = plan.pick(&[
            format!("*(SORT_BY_NAME({all}))"),
            format!("*(SORT_BY_ALIGNMENT({all}))"),
            format!("*(SORT_BY_ALIGNMENT(SORT_BY_NAME({all})))"),
            format!("*(SORT({name}.[0-4]) SORT({name}.[5-8]))"),
            format!("*({name}.[5-8] {name}.[0-2])"),
            format!("*({name}.[!0-3])"),
            format!("KEEP(*({name}.?))"),
            format!("b.o({all})"),
            format!("*(EXCLUDE_FILE(*b.o) {name}.[0-4] {name}.[5-6])"),
            format!("EXCLUDE_FILE(a.o *libc.a) *({all})"),
            format!("*libc.a:({all})"),
            format!("libc.a:c.o({all})"),
            format!(":*.o({all})"),
        ]);
        if plan.chance(85) { format!("{first} {rest}") } else { first }
    }

    fn unwinding_tables(&mut self) {
        let plan = self.plan;
        let tables =
            if plan.cpu() == Arch::ARM { [".ARM.extab", ".ARM.exidx"] } else { [".eh_frame_hdr", ".eh_frame"] };
        if plan.sometimes(Feature::Unwinding, 75) {
            for name in tables {
                self.lines.push(format!(
                    "{name} : {{ *({name}{}) }}{}",
                    if plan.cpu() == Arch::ARM { "*" } else { "" },
                    self.region(Home::Rom)
                ));
            }
        }
    }

    fn overlay(&mut self) {
        let plan = self.plan;
        if !plan.has(Feature::Overlays) {
            return;
        }
        let start = format!("{:#x} ", plan.origin(Home::Fast) + 0x1_0000);
        let load = format!("AT({:#x}) ", plan.origin(Home::Rom) + 0x3_0000);
        let (start, load, tail) = match plan.below(3) {
            0 if plan.has_regions => ("", "", " > fast AT> rom"),
            1 if plan.has_regions => ("", &*load, " > fast"),
            _ => (&*start, &*load, ""),
        };
        let bank = |index| {
            let segment = if plan.has(Feature::ProgramHeaders) { format!(":bank{index} ") } else { String::new() };
            format!(".bank{index} {{ *(.bank{index}){} }} {segment}", plan.pick(&["", "", " . = ALIGN(16);"]))
        };
        let (check, banks) = (plan.pick(&["", "NOCROSSREFS "]), [0, 1, 2].map(bank).concat());
        self.lines.push(format!("OVERLAY {start}: {check}{load}{{ {banks}}}{tail}"));
        self.lines.push("after_overlay = .; bank_size = __load_stop_bank1 - __load_start_bank1;".into());
    }

    fn empty_section(&mut self, home: Home) {
        let plan = self.plan;
        if !plan.sometimes(Feature::EmptySections, 50) {
            return;
        }
        // GNU ld takes a name that starts with `.rel` for that of a table of relocations.
        let name = format!("{}{}", ["empty", "empty", "release"][self.lines.len() % 3], self.lines.len());
        let body = plan.pick(&[
            String::new(),
            "*(.absent)".into(),
            format!("{name}_start = .; *(.absent) {name}_end = .;"),
            format!("PROVIDE({name}_unused = .);"),
            ". = .;".into(),
            format!(". = ALIGN({});", plan.alignment()),
            ". = ALIGN(. != 0 ? 16 : 1);".into(),
            ". += 0x20;".into(),
        ]);
        let alignment = format!("ALIGN({})", plan.alignment());
        let head = plan.pick(&[":".into(), ":".into(), format!(": {alignment}"), format!("{alignment} :")]);
        self.lines.push(format!(".{name} {head} {{ {body} }}{}", self.region(home)));
    }
}
