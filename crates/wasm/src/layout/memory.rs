//! Linear memory: the addresses of the stack, the data and the heap, and the memory's limits.

use std::ops::Range;

use foldhash::HashMap;
use tsugi_base::units::bytes;
use tsugi_base::{Diagnostic, Result, bail};

use super::segments::{self, OutputSegment, Place};
use crate::builtin::{Builtin, Role};
use crate::features::Features;
use crate::gc::Live;
use crate::object::{Flags, Item};
use crate::options::Options;
use crate::program::{PerObject, Program, SegmentRef, SymbolRef};

/// The C ABI's alignment for the stack and the heap.
const ALIGNMENT: u64 = 16;

/// Leaves room for null pointers with small offsets, and lets optimisers fold constants into loads.
const DEFAULT_GLOBAL_BASE: u64 = 1024;

#[derive(Default)]
pub struct Memory<'a> {
    pub segments: Vec<OutputSegment<'a>>,
    places: PerObject<Vec<Place>>,
    by_name: HashMap<&'a str, usize>,
    /// Zeros must be in the file: the memory may hold anything, and the module cannot clear it.
    writes_zeros: bool,
    /// Each entry of the data section, as a run of `segments`.
    pub entries: Vec<Range<usize>>,
    /// Whether start-up code fills any segment.
    pub needs_initialising: bool,
    pub stack: Range<u64>,
    pub data: Range<u64>,
    /// The word on which threads agree who initialises a shared memory.
    pub init_flag: u64,
    pub heap: Range<u64>,
    pub maximum: Option<u64>,
}

pub fn lay_out<'a>(program: &Program<'a>, live: &Live, features: &Features<'_>) -> Result<Memory<'a>> {
    let options = program.options;
    let (segments, places) = segments::gather(program, live);
    let is_imported = options.memory_import.is_some();
    let writes_zeros = options.emit_relocations || (is_imported && !features.contains("bulk-memory"));
    let by_name = segments.iter().enumerate().map(|(index, segment)| (segment.name, index)).collect();
    let mut memory = Memory { segments, places, by_name, writes_zeros, ..Memory::default() };

    let in_file = memory.segments.iter().filter(|segment| memory.is_in_file(segment)).count();
    // Without extended constants an offset can only be `__memory_base` itself, so there can be only one segment.
    let is_one_entry =
        options.is_pic() && !options.shared_memory && !features.contains("extended-const") && in_file > 1;
    let run = if is_one_entry { in_file } else { 1 };
    memory.entries = (0..in_file).step_by(run).map(|first| first..first + run).collect();
    memory.needs_initialising = memory.segments.iter().any(|segment| memory.is_filled_at_start(options, segment));
    let end = memory.assign_addresses(options)?;
    memory.set_limits(program, end)?;
    Ok(memory)
}

impl<'a> Memory<'a> {
    pub fn is_in_file(&self, segment: &OutputSegment<'_>) -> bool {
        self.writes_zeros || !segment.is_bss()
    }

    /// A shared memory is filled once, not by each thread's instance, and an imported one may not be zero.
    pub fn is_filled_at_start(&self, options: &Options, segment: &OutputSegment<'_>) -> bool {
        options.shared_memory || (options.memory_import.is_some() && !self.is_in_file(segment))
    }

    /// Returns the end of the data and the stack.
    fn assign_addresses(&mut self, options: &Options) -> Result<u64> {
        let has_stack = !options.relocatable && !options.is_pic();
        let stack_size = if has_stack { options.stack_size } else { 0 };
        if !stack_size.is_multiple_of(ALIGNMENT) {
            bail!("-z stack-size={stack_size}: the stack size must be a multiple of {ALIGNMENT}");
        }
        for (option, value) in [("-z stack-size", stack_size), ("--global-base", options.global_base.unwrap_or(0))] {
            if value > 1 << 48 {
                bail!("{option}={value} is too large for any memory");
            }
        }
        let default_base = if options.stack_first || !has_stack { stack_size } else { DEFAULT_GLOBAL_BASE };
        let start = options.global_base.unwrap_or(default_base);
        if options.stack_first && start < stack_size {
            let error =
                Diagnostic::error(format!("--global-base={start} lies inside the stack, which ends at {stack_size}"));
            return Err(error
                .note("--stack-first is the default; --no-stack-first puts the stack above the data")
                .into());
        }
        let mut end = start;
        for segment in &mut self.segments {
            segment.address = end.next_multiple_of(1 << segment.align_log2);
            end = segment.address + segment.size;
        }
        if options.shared_memory && self.needs_initialising {
            self.init_flag = end.next_multiple_of(4);
            end = self.init_flag + 4;
        }
        self.data = start..end;
        self.stack = 0..stack_size;
        if has_stack && !options.stack_first {
            end = end.next_multiple_of(ALIGNMENT) + stack_size;
            self.stack = end - stack_size..end;
        }
        Ok(end)
    }

    fn set_limits(&mut self, program: &Program<'_>, end: u64) -> Result<()> {
        let options = program.options;
        let (page, limit): (_, u64) = (options.page_size, if program.is_64 { 1 << 34 } else { 1 << 32 });
        let heap_base =
            if program.builtin(Builtin::HeapBase).is_some() { end.next_multiple_of(ALIGNMENT) } else { end };
        let check = |option: &str, size: u64, needed: u64| {
            if !size.is_multiple_of(page) {
                bail!("{option}={size} is not a multiple of the page size, {page}");
            } else if size > limit {
                bail!("{option}={size} is too large: a memory holds at most {}", bytes(limit));
            } else if size < needed {
                let error = Diagnostic::error(format!("{option}={size} is too small: {needed} bytes are needed"));
                let (stack, data) = (bytes(self.stack.end - self.stack.start), bytes(self.data.end - self.data.start));
                let uses = format!("the stack takes {stack}, and the data {data} from address {}", self.data.start);
                return Err(error
                    .note(uses)
                    .note(format!("pass {option}={} or more", needed.next_multiple_of(page)))
                    .into());
            }
            Ok(size)
        };
        let needed = heap_base + check("--initial-heap", options.initial_heap, 0)?;
        if needed > limit {
            let error =
                Diagnostic::error(format!("{} are needed, but a memory holds at most {}", bytes(needed), bytes(limit)));
            return Err(error.note("see -z stack-size, --global-base and --initial-heap").into());
        }
        let initial = options
            .initial_memory
            .map_or(Ok(needed.next_multiple_of(page)), |size| check("--initial-memory", size, needed))?;
        self.maximum = match options.max_memory {
            Some(size) => Some(check("--max-memory", size, initial)?),
            None if options.fixed_memory => Some(initial),
            // A shared memory must have a maximum, and a library must accept whichever the program chose.
            None => options.shared_memory.then_some(if options.is_pic() { limit } else { initial }),
        };
        self.heap = heap_base..initial;
        Ok(())
    }

    pub fn tls(&self) -> Option<(usize, &OutputSegment<'a>)> {
        self.by_name.get(".tdata").map(|&index| (index, &self.segments[index]))
    }

    pub fn align_log2(&self) -> u8 {
        self.segments.iter().map(|segment| segment.align_log2).max().unwrap_or(0)
    }

    /// The output segment that holds a byte of a live input segment, and its offset there.
    pub fn locate(&self, segment: SegmentRef, offset: u32) -> (usize, u64) {
        let place = self.places[segment.object][segment.index()];
        let strings = &self.segments[place.output as usize].strings;
        (
            place.output as usize,
            place.offset + place.merged.map_or(offset.into(), |input| strings.offset_of(input, offset)),
        )
    }

    pub fn is_merged(&self, segment: SegmentRef) -> bool {
        self.places[segment.object][segment.index()].merged.is_some()
    }

    pub fn address_in(&self, segment: SegmentRef, offset: u32) -> u64 {
        let (output, offset) = self.locate(segment, offset);
        self.segments[output].address + offset
    }

    /// The address of live, defined data or, if it is thread-local, its offset in each thread's block.
    pub fn value(&self, program: &Program<'_>, symbol: SymbolRef) -> u64 {
        let own = program.symbol(symbol);
        let bounds = |name| self.by_name.get(name).map(|&index: &usize| &self.segments[index]);
        match (own.item(), program.role(symbol)) {
            (Item::Segment(index), _) if own.has(Flags::TLS) => {
                self.locate(SegmentRef::new(symbol.object, index), own.offset).1
            }
            (Item::Segment(index), _) => self.address_in(SegmentRef::new(symbol.object, index), own.offset),
            (_, Role::Builtin(builtin)) => self.builtin_value(program.options, builtin),
            (_, Role::SegmentStart(name)) => bounds(name).map_or(0, |segment| segment.address),
            (_, Role::SegmentEnd(name)) => bounds(name).map_or(0, |segment| segment.address + segment.size),
            (_, Role::Plain | Role::Trap { .. }) => own.offset.into(),
        }
    }

    /// The address that a builtin stands for, or the initial value of a builtin global.
    pub fn builtin_value(&self, options: &Options, builtin: Builtin) -> u64 {
        let tls = self.tls().map(|(_, segment)| segment);
        match builtin {
            Builtin::StackPointer | Builtin::StackHigh => self.stack.end,
            Builtin::StackLow => self.stack.start,
            Builtin::GlobalBase | Builtin::DsoHandle => self.data.start,
            Builtin::DataEnd => self.data.end,
            Builtin::HeapBase => self.heap.start,
            Builtin::HeapEnd => self.heap.end,
            Builtin::FirstPageEnd => options.page_size,
            Builtin::InitMemoryFlag => self.init_flag,
            Builtin::TableBase => options.table_base.into(),
            Builtin::TlsBase if !options.shared_memory => tls.map_or(0, |segment| segment.address),
            Builtin::TlsSize => tls.map_or(0, |segment| segment.size),
            Builtin::TlsAlign => tls.map_or(0, |segment| 1 << segment.align_log2),
            _ => 0,
        }
    }
}
