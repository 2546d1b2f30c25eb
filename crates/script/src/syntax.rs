//! The syntax tree.

pub use tsugi_base::diagnostics::Place;

use crate::glob::Glob;

#[derive(Clone, Debug)]
pub struct Name {
    pub text: String,
    pub place: Place,
}

/// A top-level command. The contents of `SECTIONS` stand in the same list, because only their order matters.
#[derive(Clone, Debug)]
pub enum Command {
    Assignment(Assignment),
    Assert(Assert),
    /// The start of a `SECTIONS` command.
    Sections,
    Section(Box<OutputSection>),
    /// `CLASS(name) { rules }`
    Class {
        name: Name,
        rules: Vec<InputRule>,
    },
    Overlay(Box<Overlay>),
    Insert {
        before: bool,
        anchor: Name,
        /// How many output sections the last `SECTIONS` command had.
        sections: usize,
    },
    Region(Region),
    RegionAlias {
        alias: Name,
        region: Name,
    },
    ProgramHeader(ProgramHeader),
    /// With `only_to_first`, it is `NOCROSSREFS_TO`.
    NoCrossRefs {
        sections: Vec<Name>,
        only_to_first: bool,
    },
    Entry(Name),
    Extern(Vec<Name>),
    Input {
        files: Vec<InputName>,
        is_group: bool,
    },
    Startup(Name),
    Output(Name),
    Map(Name),
    /// The others apply under `-EB` and `-EL`.
    OutputFormat {
        default: Name,
        big_endian: Option<Name>,
        little_endian: Option<Name>,
    },
    OutputArch(Name),
    Target(Name),
    ForceCommonAllocation,
    InhibitCommonAllocation,
    ForceGroupAllocation,
    /// `LD_FEATURE("SANE_EXPR")`: numbers and absolute symbols are numbers everywhere.
    SaneExpressions,
    Version(Vec<VersionNode>),
    Oddity(Oddity),
    /// Words about the image that neither GNU ld nor lld understands.
    Extension(Place),
}

/// A spelling that only one of GNU ld 2.40 and lld 22 understands.
#[derive(Clone, Debug)]
pub struct Oddity {
    pub place: Place,
    pub refused_by: Linker,
    /// What to write instead.
    pub remedy: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linker {
    Gnu,
    Lld,
}

#[derive(Clone, Debug)]
pub struct InputName {
    pub name: Name,
    pub as_needed: bool,
}

/// `a += b` is stored as `a = a + b`.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub target: Name,
    pub value: Expression,
    pub is_provided: bool,
    pub is_hidden: bool,
}

impl Assignment {
    pub fn moves_dot(&self) -> bool {
        self.target.text == "."
    }

    /// As written, less any `PROVIDE` or `HIDDEN` around it.
    pub fn on_one_line(&self) -> String {
        let (target, value) = (&self.target.place, &self.value.place);
        let is_compound = value.range.start == target.range.start && value.range.end > target.range.end;
        if is_compound { value.on_one_line() } else { format!("{} = {}", self.target.text, value.on_one_line()) }
    }
}

#[derive(Clone, Debug)]
pub struct Assert {
    pub condition: Expression,
    pub message: String,
}

#[derive(Clone, Debug)]
pub struct Region {
    pub name: Name,
    pub attributes: Vec<AttributeRun>,
    pub origin: Expression,
    pub length: Expression,
    /// The value of the bytes that no section gives one.
    pub fill: Option<Expression>,
    pub reserved: Vec<Reservation>,
}

/// `RESERVE(start, length)`
#[derive(Clone, Debug)]
pub struct Reservation {
    pub start: Expression,
    pub length: Expression,
    pub place: Place,
}

/// Letters up to the next space or `!`, in lower case.
#[derive(Clone, Debug)]
pub struct AttributeRun {
    pub letters: String,
    /// A `!` stands before them.
    pub is_negated: bool,
}

impl Region {
    /// The expressions of `FILL` and `RESERVE`.
    pub fn properties(&self) -> impl Iterator<Item = &Expression> {
        self.fill.iter().chain(self.reserved.iter().flat_map(|reserved| [&reserved.start, &reserved.length]))
    }

    /// The attributes that admit a section, and those that keep one out. To lld, a second `!` undoes the first.
    pub fn attribute_letters(&self, reader: Linker) -> [String; 2] {
        let (mut letters, mut is_negated) = ([String::new(), String::new()], false);
        for run in &self.attributes {
            is_negated = run.is_negated != (is_negated && reader == Linker::Lld);
            letters[usize::from(is_negated)] += &run.letters;
        }
        letters
    }
}

#[derive(Clone, Debug)]
pub struct ProgramHeader {
    pub name: Name,
    pub kind: Expression,
    pub has_file_header: bool,
    pub has_program_headers: bool,
    pub load_address: Option<Expression>,
    pub flags: Option<Expression>,
}

#[derive(Clone, Debug)]
pub struct OutputSection {
    pub name: Name,
    pub address: Option<Expression>,
    pub kind: SectionKind,
    /// `TYPE = ...`
    pub format_type: Option<Expression>,
    pub load_address: Option<Expression>,
    pub alignment: Option<Expression>,
    pub aligns_with_input: bool,
    pub input_alignment: Option<Expression>,
    pub constraint: Option<Constraint>,
    /// It stands in `OVERWRITE_SECTIONS`.
    pub overwrites: bool,
    pub items: Vec<Item>,
    pub trailer: Trailer,
}

impl OutputSection {
    pub fn named(name: Name) -> Self {
        Self {
            name,
            address: None,
            kind: SectionKind::Normal,
            format_type: None,
            load_address: None,
            alignment: None,
            aligns_with_input: false,
            input_alignment: None,
            constraint: None,
            overwrites: false,
            items: Vec::new(),
            trailer: Trailer::default(),
        }
    }
}

/// What follows a section's closing brace.
#[derive(Clone, Debug, Default)]
pub struct Trailer {
    pub region: Option<Name>,
    /// `B` and `C` of `> A | B | C`.
    pub further_regions: Vec<Name>,
    pub load_region: Option<Name>,
    pub packing: Option<Packing>,
    pub program_headers: Vec<Name>,
    pub fill: Option<Expression>,
}

/// `PACK(method)`
#[derive(Clone, Debug)]
pub struct Packing {
    pub method: PackingMethod,
    pub place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PackingMethod {
    /// Whichever of the others is smallest.
    Auto,
    /// `none`
    Copy,
    Zeros,
    /// `lz`
    Compressed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SectionKind {
    Normal,
    NoLoad,
    /// `COPY`, `INFO`, `DSECT` and `OVERLAY`
    NotAllocated,
    ReadOnly,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Constraint {
    OnlyIfReadOnly,
    OnlyIfWritable,
}

#[derive(Clone, Debug)]
pub struct Overlay {
    pub address: Option<Expression>,
    pub forbids_cross_references: bool,
    pub load_address: Option<Expression>,
    pub input_alignment: Option<Expression>,
    pub sections: Vec<OutputSection>,
    pub trailer: Trailer,
}

/// A statement inside an output section.
#[derive(Clone, Debug)]
pub enum Item {
    Assignment(Assignment),
    Assert(Assert),
    Inputs(InputRule),
    /// `LONG(...)` and its like. `SHA256(...)` has size 32, and the checksum as its value.
    Data {
        size: u8,
        value: Expression,
    },
    Fill(Expression),
    InitTable(Place),
    Class(ClassUse),
    /// `LINKER_VERSION`
    LinkerVersion(Place),
}

impl Item {
    /// The data commands that store a text and a zero.
    pub fn for_text(text: &[u8], place: &Place) -> impl Iterator<Item = Self> {
        text.iter()
            .chain(&[0])
            .map(|&byte| Self::Data { size: 1, value: Expression::number(byte.into(), place.clone()) })
    }
}

/// `CLASS(name)` inside an output section.
#[derive(Clone, Debug)]
pub struct ClassUse {
    pub name: Name,
    /// As in [`InputRule`].
    pub flags: Vec<(Name, bool)>,
    pub keeps: bool,
}

/// An input section description, such as `KEEP(*crt0.o(.text .text.*))`.
#[derive(Clone, Debug)]
pub struct InputRule {
    pub place: Place,
    pub file: FilePattern,
    pub sorts_files: bool,
    pub reverses_files: bool,
    pub excluded_files: Vec<FilePattern>,
    /// `INPUT_SECTION_FLAGS`: each flag's name, and whether it must be set.
    pub flags: Vec<(Name, bool)>,
    pub sections: Vec<SectionPattern>,
    pub keeps: bool,
    /// The function of `REACHABLE_FROM(function)`. Such a rule has no section patterns.
    pub reachable_from: Option<String>,
    /// The rule with each comma taken for a separator, if that makes it another rule.
    pub comma_separated: Option<Box<InputRule>>,
}

impl InputRule {
    /// One that takes only what the linker gives it.
    pub fn without_patterns(place: Place) -> Self {
        Self {
            place,
            file: FilePattern::Name(Glob::new("*")),
            sorts_files: false,
            reverses_files: false,
            excluded_files: Vec::new(),
            flags: Vec::new(),
            sections: Vec::new(),
            keeps: false,
            reachable_from: None,
            comma_separated: None,
        }
    }

    /// Each section pattern, with the files that the rule and the pattern itself leave out.
    pub fn patterns(&self) -> impl Iterator<Item = (&Glob, [&[FilePattern]; 2])> {
        self.sections.iter().map(|pattern| (&pattern.name, [&self.excluded_files[..], &pattern.excluded_files[..]]))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FilePattern {
    Name(Glob),
    /// `archive:member`. Without an archive it matches files outside any archive; without a member, every member.
    Member {
        archive: Option<Glob>,
        member: Option<Glob>,
    },
}

#[derive(Clone, Debug)]
pub struct SectionPattern {
    pub place: Place,
    pub name: Glob,
    pub excluded_files: Vec<FilePattern>,
    pub sort: Sort,
    /// It stands in one `SORT(...)` with the pattern before it.
    pub shares_sort: bool,
    pub reversal: Option<Reversal>,
}

/// Where `REVERSE` stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reversal {
    /// Around a sort, or around a plain pattern.
    Outside,
    Inside,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    Unspecified,
    Never,
    Name,
    Alignment,
    NameThenAlignment,
    AlignmentThenName,
    InitPriority,
}

#[derive(Clone, Debug)]
pub struct Expression {
    pub term: Term,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub enum Term {
    /// `digits` holds a bare hexadecimal literal's digits, which as a fill may be any number of bytes.
    Number {
        value: u64,
        digits: Option<String>,
        /// What an octal literal would be without its leading zero.
        as_decimal: Option<u64>,
    },
    Dot,
    Symbol(String),
    Defined(String),
    SizeOfHeaders,
    MaxPageSize,
    CommonPageSize,
    OfSection(SectionProperty, String),
    Origin(String),
    Length(String),
    SegmentStart(String, Box<Expression>),
    Unary(Unary, Box<Expression>),
    Binary(Binary, Box<[Expression; 2]>),
    Conditional(Box<[Expression; 3]>),
    Assert(Box<Assert>),
    Question(Box<Question>),
    Checksum(Box<Checksum>),
}

/// A checksum over the image's final bytes.
#[derive(Clone, Debug)]
pub struct Checksum {
    pub method: ChecksumMethod,
    /// Load addresses in pairs: the start of a range, and the address behind it.
    pub bounds: Vec<Expression>,
}

#[derive(Clone, Debug)]
pub enum ChecksumMethod {
    Crc32,
    /// `CRC(name, ...)`
    Crc(Name),
    Sum32,
    Sha256,
}

/// What a script asks about a function's machine code.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Question {
    StackDepth { function: String },
    Reaches { function: String, region: String },
}

impl Term {
    /// The memory region that it names.
    pub fn region(&self) -> Option<&str> {
        match self {
            Self::Origin(region) | Self::Length(region) => Some(region),
            Self::Question(question) if let Question::Reaches { region, .. } = &**question => Some(region),
            _ => None,
        }
    }
}

impl Question {
    pub fn function(&self) -> &str {
        let (Self::StackDepth { function } | Self::Reaches { function, .. }) = self;
        function
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SectionProperty {
    Address,
    LoadAddress,
    Size,
    Alignment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unary {
    Negate,
    Not,
    Complement,
    Absolute,
    /// `ALIGN(n)` and `BLOCK(n)`
    AlignDot,
    Next,
    Log2Ceil,
    DataSegmentEnd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    ShiftLeft,
    ShiftRight,
    And,
    Or,
    Xor,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    LogicalAnd,
    LogicalOr,
    Min,
    Max,
    Align,
    DataSegmentAlign,
    DataSegmentRelroEnd,
}

impl Expression {
    /// Calls `visit` on this expression and on every one inside it.
    pub fn walk<'e>(&'e self, visit: &mut impl FnMut(&'e Expression)) {
        visit(self);
        match &self.term {
            Term::SegmentStart(_, operand) | Term::Unary(_, operand) => operand.walk(visit),
            Term::Binary(_, operands) => operands.iter().for_each(|operand| operand.walk(visit)),
            Term::Conditional(operands) => operands.iter().for_each(|operand| operand.walk(visit)),
            Term::Assert(assert) => assert.condition.walk(visit),
            Term::Checksum(checksum) => checksum.bounds.iter().for_each(|bound| bound.walk(visit)),
            _ => {}
        }
    }

    pub fn reads_dot(&self) -> bool {
        let mut reads = false;
        self.walk(&mut |part| reads |= matches!(part.term, Term::Dot | Term::Unary(Unary::AlignDot | Unary::Next, _)));
        reads
    }

    pub fn has_checksum(&self) -> bool {
        let mut found = false;
        self.walk(&mut |part| found |= matches!(part.term, Term::Checksum(_)));
        found
    }

    pub fn number(value: u64, place: Place) -> Self {
        Self { term: Term::Number { value, digits: None, as_decimal: None }, place }
    }

    pub fn binary(operator: Binary, left: Self, right: Self) -> Self {
        let mut place = left.place.clone();
        if std::sync::Arc::ptr_eq(&place.source, &right.place.source) {
            place.range.end = place.range.end.max(right.place.range.end);
        }
        Self { term: Term::Binary(operator, Box::new([left, right])), place }
    }
}

/// `NAME { global: ...; local: ...; } PARENT;`
#[derive(Clone, Debug)]
pub struct VersionNode {
    pub name: Option<Name>,
    pub parents: Vec<Name>,
    pub patterns: Vec<VersionPattern>,
}

#[derive(Clone, Debug)]
pub struct VersionPattern {
    pub symbol: Glob,
    pub is_global: bool,
    /// Inside `extern "C++"`, where patterns match demangled names.
    pub is_demangled: bool,
}
