//! The rules on which GNU ld and lld differ, each a named switch. `docs/dialects.md` has an entry for each.
//!
//! A switch that is off means GNU ld's rule. One that is on can be turned off again for single statements, which is how
//! a difference between the two layouts is traced to its cause.

use tsugi_script::InputRule;

use crate::{AssignmentId, OutputId, RuleId};

/// One rule, in the words of a message.
pub struct Difference {
    pub switch: Switch,
    pub name: &'static str,
    pub gnu: &'static str,
    pub lld: &'static str,
    /// What to write so that both agree. Messages fill in `.name` and the words in capitals that are no keywords.
    pub remedy: &'static str,
}

macro_rules! switches {
    ($($switch:ident $name:literal { gnu: $gnu:literal, lld: $lld:literal, remedy: $remedy:literal })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Switch { $($switch),* }

        /// In the order in which a link meets them.
        pub const DIFFERENCES: &[Difference] = &[
            $(Difference { switch: Switch::$switch, name: $name, gnu: $gnu, lld: $lld, remedy: $remedy }),*
        ];
    };
}

switches! {
    ArchiveOrder "archive-order" {
        gnu: "searches an archive, and runs a script's assignments, where they stand on the command line",
        lld: "lets any archive serve any file, and runs the assignments last",
        remedy: "put archives after the files that need them, and scripts last"
    }
    NamedFiles "named-files" {
        gnu: "links a file that a rule names without wildcards",
        lld: "only compares the name",
        remedy: "start the pattern with `*`, and give the file on the command line"
    }
    DependentLibraries "dependent-libraries" {
        gnu: "ignores the libraries that an object names with `#pragma comment(lib, ...)`",
        lld: "links them",
        remedy: "name the libraries on the command line"
    }
    DefaultLayout "default-layout" {
        gnu: "lets any -T script without INSERT replace the default layout, and no script that is given like an object",
        lld: "keeps the default layout unless a script has SECTIONS, however that is given",
        remedy: "give a script without SECTIONS like an object, and one with SECTIONS by -T"
    }
    DefaultInterpreter "default-interpreter" {
        gnu: "gives a dynamic program the usual loader",
        lld: "gives it none without -dynamic-linker",
        remedy: "give -dynamic-linker or --no-dynamic-linker"
    }
    ImageBase "image-base" {
        gnu: "starts a script at address 0",
        lld: "starts it at --image-base",
        remedy: "assign `.` at the top of the script"
    }
    DefaultEntry "default-entry" {
        gnu: "starts at `start`, or else at `.text`",
        lld: "starts at `_start`, or else at 0",
        remedy: "write `ENTRY(symbol)`"
    }
    GlobalPointer "global-pointer" {
        gnu: "shortens RISC-V code by addressing from `gp`",
        lld: "does so only with --relax-gp",
        remedy: "give --relax-gp or --no-relax-gp"
    }
    Commas "commas" {
        gnu: "takes a comma that touches a pattern for a part of that pattern",
        lld: "takes it for a separator",
        remedy: "separate patterns with spaces alone"
    }
    ExcludeFileReach "exclude-file-reach" {
        gnu: "applies an EXCLUDE_FILE in a list to the next pattern only",
        lld: "applies it to the patterns after that too",
        remedy: "repeat EXCLUDE_FILE before each pattern that it is meant for, and put those last"
    }
    LeadingExcludeFile "leading-exclude-file" {
        gnu: "applies an EXCLUDE_FILE ahead of the file pattern to the whole rule",
        lld: "takes it for the name of a file, and excludes nothing",
        remedy: "repeat it before each section pattern: `*(EXCLUDE_FILE(f) .a EXCLUDE_FILE(f) .b)`"
    }
    MemberNames "member-names" {
        gnu: "matches a member by its own name, and in EXCLUDE_FILE by its archive's too",
        lld: "matches it as `archive:member`",
        remedy: "write `*libname.a:*` for an archive and `*name.o` for a member"
    }
    ImplicitKeep "implicit-keep" {
        gnu: "collects start-up sections that have no KEEP, and what only the script refers to",
        lld: "keeps both, and what the EXCLUDE_FILE inside a KEEP leaves out",
        remedy: "write `KEEP(...)` around the rule, or `EXTERN(symbol)`"
    }
    StartStop "start-stop" {
        gnu: "keeps a section whose `__start_` or `__stop_` symbol is used",
        lld: "collects it",
        remedy: "write `KEEP(...)` around its rule"
    }
    LinkOrder "link-order" {
        gnu: "lets KEEP on a section that describes code keep that code, and sorts such sections by load address, behind any others",
        lld: "collects them with their code, and sorts them by address, ahead of any others",
        remedy: "give such sections a rule of their own, without KEEP"
    }
    UnwindIndex "unwind-index" {
        gnu: "edits `.ARM.exidx` entry by entry, and closes it only if its last entry can unwind",
        lld: "makes one table that covers all code, drops only whole inputs, and always closes it",
        remedy: "let nothing depend on the size of `.ARM.exidx`: place it last, or discard it"
    }
    AttributeCopies "attribute-copies" {
        gnu: "gives a rule such as `*(*)` each object's build attributes",
        lld: "keeps only the first object's",
        remedy: "name the sections that the rule is meant for"
    }
    DynamicTables "dynamic-tables" {
        gnu: "counts the loader's tables as sections of the first file, and leaves room in them",
        lld: "puts them behind the sections of all files, and sizes them otherwise",
        remedy: "give each table a rule, and let nothing depend on its size"
    }
    FrameRecords "frame-records" {
        gnu: "trims the records of `.eh_frame`, ends it only with an object's terminator, and indexes it only under that name",
        lld: "copies them whole, always ends it with four zeros, and indexes it in any section",
        remedy: "let nothing depend on the size of `.eh_frame`: place it last, or discard it"
    }
    Placeholders "placeholders" {
        gnu: "adds empty sections of its own, such as `.glue_7`, which align what takes them",
        lld: "adds others, such as `.plt` and `.gnu.sgstubs`",
        remedy: "state the alignment right of the colon: `.name : ALIGN(ALIGNMENT)`"
    }
    CommonsFirst "commons-first" {
        gnu: "takes a file's common symbols with its sections",
        lld: "takes them before the sections of all files, in the order of the symbol tables",
        remedy: "give `*(COMMON)` a rule of its own"
    }
    SeparateSorts "separate-sorts" {
        gnu: "sorts the patterns of one list together",
        lld: "sorts each alone, and keeps them in the order of the list",
        remedy: "give each sorted pattern a rule of its own: `*(SORT(.a.*)) *(.a)`"
    }
    PriorityTies "priority-ties" {
        gnu: "sorts sections of equal or no priority by name",
        lld: "keeps their order, and puts those without a priority last",
        remedy: "take only numbered sections with SORT_BY_INIT_PRIORITY"
    }
    Reverse "reverse" {
        gnu: "sorts by name under REVERSE, from 2.42 on",
        lld: "turns round the order that the sections have at that point",
        remedy: "write `REVERSE(SORT(pattern))`"
    }
    Spilling "spilling" {
        gnu: "under --enable-non-contiguous-regions, moves on the first section that does not fit, and all behind it",
        lld: "moves on the last sections that have another rule, until the region and the load region fit",
        remedy: "put the rules whose sections may spill last in their region"
    }
    InsertPlace "insert-place" {
        gnu: "moves everything above an INSERT, and past the assignments that follow its anchor",
        lld: "moves only the sections of that one SECTIONS command, right next to the anchor",
        remedy: "assign symbols inside the sections, and give the script with INSERT first"
    }
    Orphans "orphans" {
        gnu: "puts an orphan after the usual section of its kind, and lets it inherit `AT>`",
        lld: "puts it beside the section with the most similar flags",
        remedy: "give it a statement of its own: `.name : { *(.name) }`"
    }
    InputlessSections "inputless-sections" {
        gnu: "stores nothing for a section that only moves `.`",
        lld: "stores its zeros, and gives it the flags of the section before",
        remedy: "mark it `(NOLOAD)`"
    }
    UnallocatedInputs "unallocated-inputs" {
        gnu: "allocates a section that stores data or moves `.`, even if none of its inputs is allocated",
        lld: "goes by the inputs alone",
        remedy: "give the input the flag `a` if it is to take memory, or else mark the section `(INFO)`"
    }
    EmptySections "empty-sections" {
        gnu: "drops an empty section with its alignment, unless it assigns something",
        lld: "keeps one that has an empty input or that an expression names, and ignores the others altogether",
        remedy: "remove it, and assign to `.` in its place if what follows must start there"
    }
    RegionChoice "region-choice" {
        gnu: "lets `w` admit read-only data, and needs no region for a section with an address or `AT>`",
        lld: "gives every section a region, and lets `w` admit only what is writable",
        remedy: "name the region: `> REGION`"
    }
    RegionCounter "region-counter" {
        gnu: "reads `.` and ALIGN left of the colon from the location counter",
        lld: "reads them from the region's next free address",
        remedy: "write the address itself, `.name ADDRESS :`, or an alignment, `.name : ALIGN(n)`"
    }
    RegionGrowth "region-growth" {
        gnu: "goes on from the end of a section with an address, even a low one",
        lld: "never moves back in a region, and adds the section's size",
        remedy: "list a region's sections in the order of their addresses"
    }
    ExactAddress "exact-address" {
        gnu: "rounds a section's address up to the ALIGN right of the colon",
        lld: "takes the address as it is",
        remedy: "write the aligned address: `.name ADDRESS :`"
    }
    Subalign "subalign" {
        gnu: "aligns a section with SUBALIGN for what its inputs asked for too",
        lld: "aligns it for SUBALIGN alone, and leaves the orphans that join it as they are",
        remedy: "state the alignment as well: `.name : ALIGN(ALIGNMENT) SUBALIGN(n)`"
    }
    UnallocatedAtZero "unallocated-at-zero" {
        gnu: "gives a section that is not allocated an address, and moves `.` past it",
        lld: "puts it at 0, and leaves `.` alone",
        remedy: "use `(NOLOAD)` for a section whose addresses matter"
    }
    ThreadLocals "thread-locals" {
        gnu: "aligns the first thread-local section for all, and lets `.tbss` take no room",
        lld: "aligns each for itself, starts `.tbss` at `.`, and counts it against its region",
        remedy: "give `.tdata` the largest alignment, and the section after `.tbss` an address"
    }
    LoadInheritance "load-inheritance" {
        gnu: "passes `AT>`, or the distance to the load address, on within a region",
        lld: "passes on only the distance that `AT(...)` gave, and only to the very next section",
        remedy: "give the section its own `AT> STORE` or `AT(...)`"
    }
    LoadAlignment "load-alignment" {
        gnu: "aligns an `AT>` image only for the ALIGN right of the colon",
        lld: "pads it as much as the address, and then aligns it for the contents",
        remedy: "write `.name : ALIGN(ALIGNMENT)`, and end any section just below it with `. = ALIGN(ALIGNMENT);`"
    }
    LoadedZeros "loaded-zeros" {
        gnu: "takes no room in the `AT>` region for a section that is not stored",
        lld: "does take it",
        remedy: "leave out the `AT>` of this section"
    }
    DotInLoadAddress "dot-in-load-address" {
        gnu: "reads `.` in `AT(...)` as 0",
        lld: "reads it as the section's address",
        remedy: "write `ADDR(.name)`, or the number"
    }
    SegmentDistance "segment-distance" {
        gnu: "gives each section its own load address",
        lld: "stores all sections of a segment at the first one's distance from their addresses",
        remedy: "give the sections of one segment the same alignment, or a segment each"
    }
    AbsoluteNumbers "absolute-numbers" {
        gnu: "takes a number that is assigned inside a section as an offset from its start",
        lld: "takes it as it is",
        remedy: "write `ABSOLUTE(n)` for the number, or `ADDR(.name) + n` for the offset"
    }
    AddressArithmetic "address-arithmetic" {
        gnu: "computes with the offset of an address in its section",
        lld: "computes with the address",
        remedy: "write `ABSOLUTE(...)` around the operand and around the result"
    }
    UnsignedDivision "unsigned-division" {
        gnu: "divides with signs",
        lld: "divides without",
        remedy: "divide a positive number, or shift"
    }
    NoOctal "no-octal" {
        gnu: "reads a number with a leading 0 as octal",
        lld: "reads it as decimal",
        remedy: "leave the 0 out, or write the number in hexadecimal"
    }
    AssertValue "assert-value" {
        gnu: "gives an ASSERT in an expression the value of its condition",
        lld: "gives it the value of `.`",
        remedy: "write the ASSERT as a statement of its own"
    }
    OwnSize "own-size" {
        gnu: "reads a section's whole size for a SIZEOF inside it",
        lld: "reads its size so far",
        remedy: "assign the symbol behind the section"
    }
    ThumbBit "thumb-bit" {
        gnu: "reads a Thumb function's address as even",
        lld: "reads it as odd",
        remedy: "write `symbol | 1`"
    }
    LateDefsym "late-defsym" {
        gnu: "hides a --defsym that comes after the script from DEFINED",
        lld: "shows it, unless the script assigns that symbol",
        remedy: "give --defsym before -T"
    }
    ForwardReferences "forward-references" {
        gnu: "walks the script a fixed number of times",
        lld: "walks it until nothing changes",
        remedy: "assign a symbol above its uses"
    }
    HeadersSize "headers-size" {
        gnu: "counts its own program headers in SIZEOF_HEADERS",
        lld: "has more of them: one for the stack, and one for each change of access",
        remedy: "leave a fixed number of bytes, or declare the headers with PHDRS"
    }
    DataSegment "data-segment" {
        gnu: "keeps the offset in the page at DATA_SEGMENT_ALIGN",
        lld: "starts a page there, and at DATA_SEGMENT_RELRO_END",
        remedy: "write `ALIGN(CONSTANT(MAXPAGESIZE))`"
    }
    WordFill "word-fill" {
        gnu: "fills with as many bytes as a hexadecimal number has digits for",
        lld: "always fills with four",
        remedy: "write the pattern with eight digits"
    }
    SectionFill "section-fill" {
        gnu: "applies a FILL from where it stands, and starts its pattern afresh at each move of `.`",
        lld: "fills the whole section with its last pattern, which starts afresh only behind an input",
        remedy: "give the section one fill, of four equal bytes"
    }
    TrapFill "trap-fill" {
        gnu: "pads code with zeros, or on x86-64 with no-operations",
        lld: "pads it with traps on Arm and x86",
        remedy: "give the section a fill: `=0x00000000`"
    }
    OwnSymbols "own-symbols" {
        gnu: "defines `__init_array_start`, `__exidx_end` and their like only through a script",
        lld: "defines them when they are needed",
        remedy: "assign the symbol in the script"
    }
    ConstructorOrder "constructor-order" {
        gnu: "reverses the words of a `.ctors` or `.dtors` that goes into `.init_array` or `.fini_array`",
        lld: "copies them as they are",
        remedy: "give `.ctors` and `.dtors` sections of their own, or compile for `.init_array`"
    }
    ExecutableStack "executable-stack" {
        gnu: "makes the stack executable for an object that asks",
        lld: "does so only with `-z execstack`",
        remedy: "give `-z execstack` or `-z noexecstack`"
    }
}

/// The switches that are on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dialect(u64);

impl Dialect {
    /// A rule as this dialect reads its commas.
    pub fn reading_of(self, rule: &InputRule) -> &InputRule {
        rule.comma_separated.as_deref().filter(|_| self.has(Switch::Commas)).unwrap_or(rule)
    }

    pub const GNU: Self = Self(0);
    pub const LLD: Self = Self((1 << DIFFERENCES.len()) - 1);

    #[inline]
    pub fn has(self, switch: Switch) -> bool {
        self.0 & 1 << switch as u32 != 0
    }

    pub fn with(self, switch: Switch) -> Self {
        Self(self.0 | 1 << switch as u32)
    }

    /// The built-in script is written for GNU ld's rules. Under it, a dialect decides only what is linked,
    /// the entry point, the order of constructors, the stack, and how the user's regions, patterns and expressions are read.
    pub fn for_default_script(self) -> Self {
        let kept = [
            Switch::ArchiveOrder,
            Switch::DefaultEntry,
            Switch::GlobalPointer,
            Switch::ImplicitKeep,
            Switch::StartStop,
            Switch::PriorityTies,
            Switch::ConstructorOrder,
            Switch::LinkOrder,
            Switch::ExecutableStack,
            Switch::Commas,
            Switch::ExcludeFileReach,
            Switch::LeadingExcludeFile,
            Switch::MemberNames,
            Switch::SeparateSorts,
            Switch::Reverse,
            Switch::UnallocatedInputs,
            Switch::RegionChoice,
            Switch::AbsoluteNumbers,
            Switch::AddressArithmetic,
            Switch::UnsignedDivision,
            Switch::NoOctal,
            Switch::ThumbBit,
            Switch::LateDefsym,
            Switch::AssertValue,
            Switch::OwnSize,
        ];
        kept.into_iter().filter(|&switch| self.has(switch)).fold(Self::GNU, Self::with)
    }
}

/// A part of a program that can have a dialect of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Site {
    /// Whatever no statement of the script stands for, such as the orphans.
    Link,
    Output(OutputId),
    Rule(RuleId),
    Assignment(AssignmentId),
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_switch_has_an_entry_in_the_manual() {
        let manual = include_str!("../../../docs/dialects.md");
        for difference in super::DIFFERENCES {
            assert!(manual.contains(&format!("\n### {}\n", difference.name)), "{} has no entry", difference.name);
        }
    }
}
