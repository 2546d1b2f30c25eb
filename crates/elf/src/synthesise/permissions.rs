//! Memory that can be both written and run: the stack, and segments.
//!
//! An object says in `.note.GNU-stack` whether it runs code on the stack, as GCC's nested functions do. Assembly files
//! and raw data often have no such note. GNU ld takes that for a request; here only a note that asks is one.

use object::elf;
use tsugi_base::diagnostics::Severity;
use tsugi_base::{Diagnostic, Diagnostics, Result, bail};
use tsugi_layout::{FileId, Layout, Program, Segment, StackHeader, Switch, Traits};

use crate::inputs::{EXECUTE_ONLY, Inputs, Live};
use crate::options::{Options, StackWarnings};
use crate::quirks::has_default_script;

fn files_that_ask(inputs: &Inputs) -> impl Iterator<Item = FileId> {
    inputs.tables.entries().filter(|(_, table)| table.needs_executable_stack == Some(true)).map(|(file, _)| file)
}

/// `-r` passes a request on in either dialect, for the final link to judge.
fn grants_requests(options: &Options) -> bool {
    options.sections.is_relocatable || !options.dialect.has(Switch::ExecutableStack)
}

/// `None` if neither the options nor any file says.
pub fn is_stack_executable(inputs: &Inputs, options: &Options) -> Option<bool> {
    let by_files = inputs.tables.iter().filter_map(|table| table.needs_executable_stack).max();
    options.executable_stack.or(by_files.map(|asks| asks && grants_requests(options)))
}

/// On some CPUs, Linux gives an executable stack to a program without `PT_GNU_STACK`. Yet one more header moves
/// whatever follows `SIZEOF_HEADERS`, which must not happen to firmware.
pub fn stack_header(inputs: &Inputs, program: &Program, options: &Options) -> StackHeader {
    if options.lld.omits_stack_header {
        return StackHeader::Absent;
    }
    if let Some(is_executable) = is_stack_executable(inputs, options) {
        return StackHeader::Present { is_executable };
    }
    let (target, linkage, is_default) = (inputs.target, inputs.linkage, has_default_script(program));
    let is_needed = target.cpu.needs_stack_header;
    let is_for_linux = !inputs.symbols.shared.libraries.is_empty()
        || (is_default && linkage.is_dynamic)
        || (is_needed && target.is_linux && ((is_default && !target.is_64) || linkage.is_shared_library));
    // Under a script, lld's header is one of those that `SIZEOF_HEADERS` counts.
    let is_as_lld = program.dialect.has(if is_default { Switch::ExecutableStack } else { Switch::HeadersSize });
    if is_for_linux || is_as_lld || options.stack_size != 0 {
        StackHeader::Present { is_executable: false }
    } else if is_needed && target.is_linux && is_default {
        // Since Linux 5.8 a 64-bit program is safe without it, and one that has no note has no C library to say otherwise.
        StackHeader::IfHeadersAreAlone
    } else if is_needed && (target.is_linux || is_default) {
        StackHeader::IfThereIsRoom
    } else {
        StackHeader::Absent
    }
}

/// Names whatever asks for an executable stack.
pub fn check_stack(inputs: &Inputs, options: &Options, diagnostics: &Diagnostics) {
    let guards = &options.guards;
    let severity = Severity::error_if(guards.refuses_executable_stack);
    match (options.executable_stack, guards.stack_warnings) {
        (Some(true), StackWarnings::All) => {
            diagnostics.report(
                Diagnostic::of_severity(severity, "`-z execstack` makes the stack executable".to_owned())
                    .of_lint("executable-stack"),
            );
        }
        (Some(_), _) | (_, StackWarnings::Off) => {}
        (None, _) => diagnostics.report_all(files_that_ask(inputs).map(|file| {
            let (outcome, remedy) = if grants_requests(options) {
                ("", "`-z execstack` agrees to that, and `-z noexecstack` overrules it")
            } else {
                (", and does not get one", "code that runs on the stack will crash; `-z execstack` allows it")
            };
            Diagnostic::of_severity(severity, format!("{} asks for an executable stack{outcome}", inputs.origins[file]))
                .of_lint("executable-stack")
                .note("its `.note.GNU-stack` is executable, as it is when the address of a nested function is taken")
                .note(remedy)
        })),
    }
}

/// Such segments are usual in firmware, so they are reported only on request.
pub fn check_segments(segments: &[Segment], layout: &Layout, options: &Options, diagnostics: &Diagnostics) {
    let guards = &options.guards;
    if !guards.warns_of_rwx_segments.unwrap_or(guards.refuses_rwx_segments) {
        return;
    }
    let severity = Severity::error_if(guards.refuses_rwx_segments);
    for segment in segments.iter().filter(|segment| segment.memory_size != 0) {
        let allows = |flags: u32| segment.flags & flags == flags;
        let problem = match segment.kind {
            elf::PT_LOAD if allows(elf::PF_R.0 | elf::PF_W.0 | elf::PF_X.0) => "is writable and executable (RWX)",
            elf::PT_TLS if allows(elf::PF_X.0) => "is thread-local and executable",
            _ => continue,
        };
        let names: Vec<_> =
            segment.sections.iter().map(|&id| format!("`{}`", layout.program.outputs[id].name)).collect();
        let message = Diagnostic::of_severity(severity, format!("the segment at {:#x} {problem}", segment.address))
            .of_lint("rwx-segment");
        diagnostics.report(message.note(format!("it holds {}", names.join(", "))));
    }
}

/// `-z execute-only-report`
pub fn check_readable_code(inputs: &Inputs, live: &Live, options: &Options, diagnostics: &Diagnostics) {
    let Some(severity) = options.lld.readable_code else { return };
    for (id, section) in live.ids().filter(|&id| live[id]).map(|id| (id, &inputs.sections[id])) {
        if section.has(elf::SHF_EXECINSTR) && section.size != 0 && section.flags & EXECUTE_ONLY == 0 {
            let message = format!("{} is not marked as execute-only", inputs.describe(id, 0));
            diagnostics.report(Diagnostic::of_severity(severity, message).of_lint("missing-protection"));
        }
    }
}

/// `--execute-only`
pub fn hide_code(segments: &mut [Segment], layout: &Layout) -> Result<()> {
    for segment in segments.iter_mut().filter(|it| it.kind == elf::PT_LOAD && it.flags & elf::PF_X.0 != 0) {
        let is_data = |&&id: &&_| {
            let placed: &tsugi_layout::Placed = &layout.state.outputs[id];
            placed.size != 0 && !placed.traits.contains(Traits::CODE | Traits::READ_ONLY)
        };
        if let Some(&data) = segment.sections.iter().find(is_data) {
            bail!("--execute-only: section `{}` shares a segment with code", layout.program.outputs[data].name);
        }
        if segment.has_program_headers {
            bail!("--execute-only: the program headers share a segment with code");
        }
        segment.flags &= !elf::PF_R.0;
    }
    Ok(())
}
