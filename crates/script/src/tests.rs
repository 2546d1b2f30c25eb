use super::*;

/// Every included file includes itself.
struct Cycle;

fn source(name: &str, text: &str) -> Source {
    Source::of_file(name.as_ref(), text.into())
}

impl Includes for Cycle {
    fn add_search_dir(&mut self, _: &str) {}

    fn read(&mut self, name: &str) -> Result<Source> {
        Ok(source(name, &format!("INCLUDE {name}")))
    }
}

fn parsed(text: &str) -> Vec<Command> {
    let commands = parse(source("test.ld", text), &mut Cycle).unwrap();
    commands.into_iter().filter(|command| !matches!(command, Command::Sections)).collect()
}

/// The message and its line.
fn refusal(text: &str) -> (String, usize) {
    let error = parse(source("test.ld", text), &mut Cycle).unwrap_err().0.remove(0);
    let place = &error.labels[0].0;
    (error.message, place.source.line_of(place.range.start))
}

fn shape(expression: &Expression) -> String {
    match &expression.term {
        Term::Number { value, .. } => value.to_string(),
        Term::Symbol(name) => name.clone(),
        Term::Binary(operator, operands) => format!("{operator:?}({}, {})", shape(&operands[0]), shape(&operands[1])),
        other => format!("{other:?}"),
    }
}

fn value_of(text: &str) -> String {
    shape(&parse_definition(text).unwrap().value)
}

#[test]
fn numbers_have_many_spellings() {
    for (text, value) in
        [("4k", 4096), ("0x10K", 16384), ("0FFh", 255), ("$1f", 31), ("010", 8), ("101b", 5), ("0x1b", 27)]
    {
        assert_eq!(value_of(&format!("a={text}")), value.to_string(), "{text}");
    }
    assert_eq!(refusal("a = 09;").0, "`09` is not a number");
}

#[test]
fn questions_need_their_parentheses() {
    assert_eq!(value_of("a=STACK_DEPTH+REACHES"), "Add(STACK_DEPTH, REACHES)");
    assert_eq!(value_of("a=STACK_DEPTH (f.part.0)"), r#"Question(StackDepth { function: "f.part.0" })"#);
    assert_eq!(value_of(r#"a=REACHES("a.o:f", ROM)"#), r#"Question(Reaches { function: "a.o:f", region: "ROM" })"#);
    assert_eq!(refusal("a = REACHES(f);").0, "syntax error: expected `,`, found `)`");
}

#[test]
fn operators_bind_as_in_c() {
    assert_eq!(value_of("a=b+2*3<<1|c"), "Or(ShiftLeft(Add(b, Multiply(2, 3)), 1), c)");
    assert_eq!(value_of("a-=b-c-1"), "Subtract(a, Subtract(Subtract(b, c), 1))");
}

#[test]
fn exclude_file_inside_a_list_covers_one_pattern() {
    let commands = parsed("SECTIONS { .a : { *(EXCLUDE_FILE(*x.a) .b .c) } =0xff /DISCARD/ : { *(*) } }");
    let [Command::Section(section), Command::Section(discard)] = &commands[..] else { panic!("{commands:?}") };
    let [Item::Inputs(rule)] = &section.items[..] else { panic!("{section:?}") };
    assert_eq!(rule.sections.iter().map(|pattern| pattern.excluded_files.len()).collect::<Vec<_>>(), [1, 0]);
    assert_eq!(discard.name.text, "/DISCARD/");
}

#[test]
fn a_parenthesis_may_open_an_address_or_a_type() {
    let commands = parsed("SECTIONS { .a (base + 4) (NOLOAD) : { } }");
    let [Command::Section(section)] = &commands[..] else { panic!("{commands:?}") };
    assert_eq!(shape(section.address.as_ref().unwrap()), "Add(base, 4)");
    assert_eq!(section.kind, SectionKind::NoLoad);
}

#[test]
fn a_missing_semicolon_is_reported_on_its_own_line() {
    let (message, line) = refusal("SECTIONS {\n . = 1\n .text : { } }");
    assert_eq!((message.as_str(), line), ("syntax error: expected `;`, found `.text`", 2));
}

#[test]
fn endless_input_is_refused() {
    for level in ["(", "1+", "ALIGN("] {
        // Scripts are read on the main thread, whose stack is larger than a test's.
        let thread = std::thread::Builder::new().stack_size(8 << 20);
        let refused = thread.spawn(move || refusal(&format!("a = {}1;", level.repeat(100_000)))).unwrap();
        assert!(refused.join().unwrap().0.contains("nests more than"), "{level}");
    }
    assert!(refusal("INCLUDE self.ld").0.contains("include itself"));
    assert!(refusal("a = 1 /* open").0.contains("never closed"));
}

#[test]
fn the_keywords_of_later_linkers_can_still_be_names() {
    let commands = parsed("SECTIONS { CLASS : { CLASS = 1; ASCIZ = 2; REVERSE.o(REVERSE) ASCIZ(.a) } }");
    let [Command::Section(section)] = &commands[..] else { panic!("{commands:?}") };
    assert!(matches!(section.items[..], [Item::Assignment(_), Item::Assignment(_), Item::Inputs(_), Item::Inputs(_)]));
}

#[test]
fn version_nodes_keep_scope_and_language() {
    let text = "V2 { global: a*; extern \"C++\" { \"f(int*)\"; }; local: *; } V1;";
    let nodes = parse_version_script(source("map", text)).unwrap();
    let facts: Vec<_> =
        nodes[0].patterns.iter().map(|p| (p.symbol.is_literal(), p.is_global, p.is_demangled)).collect();
    assert_eq!(facts, [(false, true, false), (true, true, true), (false, false, false)]);
    assert_eq!(nodes[0].parents[0].text, "V1");
}

/// What only Tsugi understands, as it is written.
fn extensions(text: &str) -> Vec<String> {
    let spelling = |command| if let Command::Extension(place) = command { Some(place.on_one_line()) } else { None };
    parsed(text).into_iter().filter_map(spelling).collect()
}

#[test]
fn words_about_the_image_are_read_and_noted() {
    let text = "MEMORY { F : o = 0, l = 4K, FILL = 0xff, RESERVE(16, 1K) RESERVE(a, b) R : o = 8K, l = 1K }
        SECTIONS {
          .a : { INIT_TABLE LONG(-SUM32(0, 28)) SHA256(ADDR(.a), .) SHORT(CRC(CRC-16/ARC, a, b, c, d)) } > F
          .b : { x = CRC32(a, b); } > R | S | T AT> F PACK(auto) :data
          .c : { } > R AT> F =0 PACK(lz)
          /DISCARD/ : { }
        }";
    let expected = "FILL = 0xff; RESERVE(16, 1K); RESERVE(a, b); INIT_TABLE; SUM32(0, 28); SHA256(ADDR(.a), .); \
        CRC(CRC-16/ARC, a, b, c, d); CRC32(a, b); > R | S | T; PACK(auto); PACK(lz)";
    assert_eq!(extensions(text).join("; "), expected);
    let Command::Section(section) = &parsed(text)[3] else { panic!() };
    let Trailer { further_regions, packing, program_headers, .. } = &section.trailer;
    assert_eq!((further_regions.len(), program_headers.len()), (2, 1));
    assert_eq!(packing.as_ref().unwrap().method, PackingMethod::Auto);
}

#[test]
fn words_about_the_image_still_serve_as_names() {
    for text in [
        "MEMORY { A : o = 0, l = 1 FILL : o = 1, l = 1, RESERVE (rx) : o = 2, l = 1 RESERVE : o = 3, l = FILL }",
        "SECTIONS { .a : { } PACK : { } PACK (NOLOAD) : { } PACK (auto) : { } PACK(auto) : AT(1) { } }",
        "SECTIONS { .a : { } > A PACK (auto) + 4 : { } PACK (auto) (NOLOAD) : { } PACK(0x100) : ALIGN(4) { } }",
        r#"SECTIONS { .a : { INIT_TABLE = .; INIT_TABLE(.text) INIT_TABLE.o "INIT_TABLE" KEEP(INIT_TABLE) } }"#,
        "SECTIONS { .a : { SHA256 = .; SHA256 SHA256(.text, .data) SHA256(*) SHA256(one two) SHA256(COMMON, a) } }",
        "SECTIONS { CRC32 = CRC + SUM32 + SHA256; .a CRC32 (NOLOAD) : { LONG(CRC32) } }",
    ] {
        assert_eq!(extensions(text), [""; 0], "{text}");
    }
}

#[test]
fn mistakes_in_words_about_the_image_are_named() {
    for (text, message) in [
        ("a = CRC32(1, 2, 3);", "a start and an end"),
        ("a = SHA256(1, 2);", "32 bytes"),
        ("MEMORY { A : o = 0, l = 1, FILL = 0, FILL = 1 }", "two FILLs"),
        ("SECTIONS { .a : { } > A PACK(zip) }", "`zip` is not a way to pack"),
        ("SECTIONS { .a : { } > A AT> B | C }", "`AT>` takes one region"),
        ("SECTIONS { OVERLAY : { .a { } } > A | B }", "one region"),
        ("SECTIONS { OVERLAY : { .a { } PACK(auto) } }", "cannot be packed"),
    ] {
        assert!(refusal(text).0.contains(message), "{text}: {}", refusal(text).0);
    }
}
