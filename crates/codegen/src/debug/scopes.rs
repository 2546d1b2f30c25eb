//! The tree of a function's blocks and inlined calls. A block of a function that is inlined twice is in it twice.

use std::ops::Range;

use hashbrown::HashMap;
use tsugi_base::{IdVec, define_id};

use crate::code::Label;
use crate::ir::metadata::{ItemId, Location, Metadata, kind};

/// What lies deeper counts as part of the scope at this depth. Damaged scopes may form a cycle.
const MAX_DEPTH: usize = 500;

define_id!(pub ScopeId);

impl ScopeId {
    pub const FUNCTION: Self = Self(std::num::NonZeroU32::MIN);
}

#[derive(Clone, Copy)]
pub enum ScopeKind {
    Function,
    Block,
    Inlined { call: Location },
}

pub struct Scope {
    pub kind: ScopeKind,
    /// The subprogram or the lexical block.
    pub item: Option<ItemId>,
    pub inlined_at: Option<ItemId>,
    pub parent: Option<ScopeId>,
    depth: usize,
    /// The function's own is left empty.
    pub ranges: Vec<Range<Label>>,
}

pub struct Scopes {
    pub all: IdVec<ScopeId, Scope>,
    by_item: HashMap<(ItemId, Option<ItemId>), ScopeId>,
}

impl Scopes {
    pub fn new(subprogram: Option<ItemId>) -> Self {
        let function = Scope {
            kind: ScopeKind::Function,
            item: subprogram,
            inlined_at: None,
            parent: None,
            depth: 0,
            ranges: Vec::new(),
        };
        Self {
            all: vec![function].into(),
            by_item: subprogram.map(|item| ((item, None), ScopeId::FUNCTION)).into_iter().collect(),
        }
    }

    /// `None` if no code lies in it.
    pub fn find(&self, item: ItemId, inlined_at: Option<ItemId>) -> Option<ScopeId> {
        self.by_item.get(&(item, inlined_at)).copied()
    }

    pub fn find_or_add(&mut self, metadata: Metadata, mut item: ItemId, mut inlined_at: Option<ItemId>) -> ScopeId {
        let mut missing = Vec::new();
        let mut scope = loop {
            if let Some(known) = self.find(item, inlined_at) {
                break known;
            }
            let Some(node) = metadata.node(item).filter(|_| missing.len() < 4 * MAX_DEPTH) else {
                break ScopeId::FUNCTION;
            };
            let own = (item, inlined_at);
            match (node.kind, node.scope(), inlined_at.and_then(|id| metadata.location(id))) {
                (kind::SUBPROGRAM, _, Some(call)) => {
                    missing.push((own, Some(ScopeKind::Inlined { call })));
                    (item, inlined_at) = (call.scope, call.inlined_at);
                }
                // The second kind only changes the file.
                (kind::LEXICAL_BLOCK | kind::LEXICAL_BLOCK_FILE, Some(outer), _) => {
                    missing.push((own, (node.kind == kind::LEXICAL_BLOCK).then_some(ScopeKind::Block)));
                    item = outer.id;
                }
                _ => break ScopeId::FUNCTION,
            }
        };
        for ((item, inlined_at), kind) in missing.into_iter().rev() {
            if let (Some(kind), depth @ ..MAX_DEPTH) = (kind, self.all[scope].depth + 1) {
                scope = self.all.push(Scope {
                    kind,
                    item: Some(item),
                    inlined_at,
                    parent: Some(scope),
                    depth,
                    ranges: Vec::new(),
                });
            }
            self.by_item.insert((item, inlined_at), scope);
        }
        scope
    }

    /// From the inside out.
    pub fn around(&self, scope: ScopeId) -> impl Iterator<Item = ScopeId> {
        std::iter::successors(Some(scope), |&inner| self.all[inner].parent)
    }

    /// `changes` gives the innermost scope from each label on.
    pub fn with_ranges(self, changes: &[(Label, ScopeId)], end: Label) -> IdVec<ScopeId, Scope> {
        let (mut all, mut current) = (self.all, ScopeId::FUNCTION);
        for &(label, next) in changes.iter().chain(&[(end, ScopeId::FUNCTION)]) {
            let (mut left, mut entered) = (std::mem::replace(&mut current, next), next);
            while left != entered {
                let is_leaving = all[left].depth >= all[entered].depth;
                let scope = if is_leaving { &mut left } else { &mut entered };
                let ranges = &mut all[*scope].ranges;
                match ranges.last_mut() {
                    Some(open) if is_leaving => open.end = label,
                    _ => ranges.push(label..label),
                }
                *scope = all[*scope].parent.expect("only the function is at depth zero");
            }
        }
        all
    }
}
