//! Archives as the resolver sees them: an index of ids, and members that are parsed when they look likely to be needed.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;
use tsugi_base::archive::{Contents, IndexEntry, Member as RawMember};
use tsugi_base::{Id, IdVec, Result, define_id};
use tsugi_layout::InputFile;
use tsugi_lto::Ir;
use tsugi_report::lint::{HiddenHandler, may_be_handler};

use crate::format::{Object, SymbolPlace, ir, map_file};
use crate::inputs::{Known, State, SymbolId, Symbols, without_default_version};
use crate::load::{OpenedArchive, parse_object};

define_id!(pub MemberId);

/// An object with the ids of the names that are already known.
pub struct Prepared {
    pub object: Object,
    pub globals: Vec<Option<SymbolId>>,
}

enum Parse {
    Waiting,
    Done(Box<Result<Prepared>>),
    Taken,
}

struct Member {
    archive: usize,
    raw: Locator,
    /// Where its first run of names stands among the strings that were interned.
    listed: std::ops::Range<usize>,
    is_claimed: AtomicBool,
    parse: Mutex<Parse>,
}

enum Locator {
    /// Where the index says it is. Its header has not been touched.
    Offset(u64),
    /// With the object, if listing the archive has parsed it and nothing has taken it since.
    Read(RawMember<'static>, Mutex<Option<Box<Object>>>),
}

/// An archive's members, and the names that they define, in the order in which they are searched.
pub struct Listing {
    members: Vec<Locator>,
    pub names: Vec<&'static [u8]>,
    /// The member that defines each name, as an index into `members`.
    definers: Vec<u32>,
}

impl Listing {
    /// An archive that is linked whole, or that has no index, is listed from its members' own symbols.
    pub fn new(opened: &OpenedArchive, is_whole: bool, expects_ir: bool) -> Result<Self> {
        let mut listing = Self { members: Vec::new(), names: Vec::new(), definers: Vec::new() };
        if let Some(index) = opened.archive.index()?.filter(|index| !is_whole && !misses_ir(opened, index, expects_ir))
        {
            let mut numbers = hashbrown::HashMap::new();
            for run in index.chunk_by(|a, b| a.offset == b.offset) {
                let number = *numbers.entry(run[0].offset).or_insert_with(|| {
                    listing.members.push(Locator::Offset(run[0].offset));
                    listing.members.len() as u32 - 1
                });
                listing.names.extend(run.iter().map(|entry| without_default_version(entry.name)));
                listing.definers.resize(listing.names.len(), number);
            }
            return Ok(listing);
        }
        let members = opened.archive.members()?;
        let definitions = |member: &RawMember<'static>| -> Result<(Vec<&'static [u8]>, _)> {
            // A member that is no object is an error only if it is linked.
            let Ok((origin, data)) = contents(member) else { return Ok(Default::default()) };
            let Ok(object) = Object::parse(origin, data) else { return Ok(Default::default()) };
            if let Some(ir) = object.ir.filter(|_| ir::is_slim(&object)) {
                let defined = ir.names(&origin)?.into_iter().filter(|name| name.is_defined && !name.is_local);
                return Ok((defined.map(|name| name.text).collect(), None));
            }
            let defined = object.globals().filter(|(_, symbol)| symbol.place != SymbolPlace::Undefined);
            let names = defined.map(|(_, symbol)| without_default_version(object.symbol_name(&symbol))).collect();
            Ok((names, object.ir.is_none().then(|| Box::new(object))))
        };
        let parsed: Vec<_> = members.par_iter().map(definitions).collect();
        for (member, parsed) in members.into_iter().zip(parsed) {
            let (names, object) = parsed?;
            listing.names.extend(names);
            listing.definers.resize(listing.names.len(), listing.members.len() as u32);
            listing.members.push(Locator::Read(member, Mutex::new(object)));
        }
        Ok(listing)
    }

    /// Each name, with the number of the member that defines it.
    pub fn definitions(&self) -> impl Iterator<Item = (&'static [u8], usize)> {
        self.names.iter().zip(&self.definers).map(|(&name, &number)| (name, number as usize))
    }

    pub fn object(&self, opened: &OpenedArchive, number: usize) -> Result<Object> {
        self.members[number].object(opened)
    }
}

impl Locator {
    fn object(&self, opened: &OpenedArchive) -> Result<Object> {
        match self {
            Self::Offset(offset) => parse(opened, &opened.archive.member_at(*offset)?),
            Self::Read(raw, parsed) => match parsed.lock().unwrap_or_else(PoisonError::into_inner).take() {
                Some(object) => Ok(*object),
                None => parse(opened, raw),
            },
        }
    }
}

/// GNU ar leaves intermediate code out of the index unless it has a plugin. Finding that out touches every member, so
/// it is done only if there is a sign of such code.
fn misses_ir(opened: &OpenedArchive, index: &[IndexEntry<'_>], expects_ir: bool) -> bool {
    let is_marker = |entry: &IndexEntry<'_>| entry.name == ir::SLIM_MARKER;
    if !(expects_ir || opened.backend.is_some() || index.first().is_none_or(is_marker)) {
        return false;
    }
    let members = opened.archive.members().unwrap_or_default();
    let is_bitcode = |member| contents(member).is_ok_and(|(_, data)| Ir::of_bitcode(data).is_some());
    let listed = index.chunk_by(|a, b| a.offset == b.offset).count();
    index.iter().any(is_marker) || (listed < members.len() && members.iter().any(is_bitcode))
}

fn parse(opened: &OpenedArchive, member: &RawMember<'static>) -> Result<Object> {
    let (origin, data) = contents(member)?;
    parse_object(origin, data, opened.backend)
}

fn contents(member: &RawMember<'static>) -> Result<(InputFile<'static>, &'static [u8])> {
    let (name, data): (&'static [u8], _) = match &member.contents {
        Contents::Inline(data) => (member.name, *data),
        Contents::File(path) => (path.as_os_str().as_encoded_bytes().to_vec().leak(), map_file(path)?),
    };
    let archive = Some(member.archive.as_os_str().as_encoded_bytes()).filter(|path| !path.is_empty());
    Ok((InputFile { name, archive }, data))
}

pub struct Libraries<'l> {
    pub archives: &'l [OpenedArchive],
    known: &'static Known,
    members: IdVec<MemberId, Member>,
    /// The members of each archive.
    pub ranges: Vec<std::ops::Range<usize>>,
    /// The first member that defines each known name, unless an object on the command line does.
    likely_definers: IdVec<SymbolId, Option<MemberId>>,
}

pub type Index = Vec<(SymbolId, MemberId)>;

impl<'l> Libraries<'l> {
    /// `ids` holds the id of each listed name, archive by archive. Also returns each archive's index.
    pub fn new(
        archives: &'l [OpenedArchive],
        listings: Vec<Listing>,
        known: &'static Known,
        mut ids: &[SymbolId],
        name_count: usize,
    ) -> (Self, Vec<Index>) {
        let (mut members, mut ranges, mut lists) = (IdVec::default(), Vec::new(), Vec::new());
        for (archive, listing) in listings.into_iter().enumerate() {
            let first = members.len();
            let member = |raw| Member {
                archive,
                raw,
                listed: 0..0,
                is_claimed: false.into(),
                parse: Mutex::new(Parse::Waiting),
            };
            members.extend(listing.members.into_iter().map(member));
            ranges.push(first..members.len());
            let mut end = known.ids.len() - ids.len() + listing.definers.len();
            for run in listing.definers.chunk_by(|a, b| a == b).rev() {
                members[MemberId::new(first + run[0] as usize)].listed = end - run.len()..end;
                end -= run.len();
            }
            lists.push((first, ids.split_off(..listing.definers.len()).unwrap_or_default(), listing.definers));
        }
        let earliest: Vec<AtomicU32> =
            (0..name_count).into_par_iter().with_min_len(1 << 14).map(|_| u32::MAX.into()).collect();
        let index_of = |(first, ids, definers): (usize, &[SymbolId], Vec<u32>)| -> Index {
            let entry = |(&id, number): (&SymbolId, u32)| {
                let (member, earliest) = (first as u32 + number, &earliest[id.index()]);
                if member < earliest.load(Relaxed) {
                    earliest.fetch_min(member, Relaxed);
                }
                (id, MemberId::new(member as usize))
            };
            ids.iter().zip(definers).map(entry).collect()
        };
        let indexes = lists.into_par_iter().map(index_of).collect();
        let likely = |member: AtomicU32| Some(member.into_inner()).filter(|&member| member != u32::MAX);
        let likely_definers =
            earliest.into_iter().map(|member| likely(member).map(|member| MemberId::new(member as usize))).collect();
        (Self { archives, known, members, ranges, likely_definers }, indexes)
    }

    pub fn member_count(&self) -> usize {
        self.members.len()
    }

    pub fn archive_defining(&self, id: SymbolId) -> Option<&'static [u8]> {
        Some(self.archives[self.members[(*self.likely_definers.get(id.index())?)?].archive].name)
    }

    /// The handlers that stayed weak although one of the `outranked` members has a strong definition.
    pub fn hidden_handlers(&self, outranked: &Index, symbols: &Symbols) -> Vec<HiddenHandler> {
        let hidden = |&(id, member): &(SymbolId, MemberId)| {
            let (name, resolution) = (symbols.names.text(id), symbols.resolutions[id]);
            let weak = resolution.file.filter(|_| resolution.state == State::Weak && may_be_handler(name))?;
            let Prepared { object, globals } = self.prepare(member).ok()?;
            let is_strong =
                object.globals().zip(globals).any(|((_, symbol), own)| own == Some(id) && !symbol.is_weak());
            is_strong.then_some(HiddenHandler { name, weak, strong: object.origin })
        };
        outranked.iter().filter_map(hidden).collect()
    }

    pub fn note_defined(&mut self, id: SymbolId) {
        self.likely_definers[id] = None;
    }

    /// Starts parsing the members that this object's references are likely to pull in, and so on from those.
    pub fn look_ahead<'s>(&'s self, prepared: &Prepared, scope: &rayon::Scope<'s>) {
        for ((_, symbol), id) in prepared.object.globals().zip(&prepared.globals) {
            if symbol.place == SymbolPlace::Undefined
                && !symbol.is_weak()
                && let Some(member) = id.and_then(|id| self.likely_definers[id])
            {
                self.parse_ahead(member, scope);
            }
        }
    }

    pub fn parse_ahead<'s>(&'s self, id: MemberId, scope: &rayon::Scope<'s>) {
        let member = &self.members[id];
        if !member.is_claimed.load(Relaxed) && !member.is_claimed.swap(true, Relaxed) {
            scope.spawn(move |scope| {
                let mut parse = member.parse.lock().unwrap_or_else(PoisonError::into_inner);
                if matches!(*parse, Parse::Waiting) {
                    let prepared = self.prepare(id);
                    prepared.iter().for_each(|prepared| self.look_ahead(prepared, scope));
                    *parse = Parse::Done(Box::new(prepared));
                }
            });
        }
    }

    /// The member, parsed now if no thread has got to it.
    pub fn take(&self, id: MemberId) -> Result<Prepared> {
        let mut parse = self.members[id].parse.lock().unwrap_or_else(PoisonError::into_inner);
        match std::mem::replace(&mut *parse, Parse::Taken) {
            Parse::Done(prepared) => *prepared,
            _ => self.prepare(id),
        }
    }

    pub fn prepare(&self, id: MemberId) -> Result<Prepared> {
        let member = &self.members[id];
        let object = member.raw.object(&self.archives[member.archive])?;
        Ok(Prepared { globals: self.known.globals_of(&object, member.listed.clone()), object })
    }
}
