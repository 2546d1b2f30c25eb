//! How the stacks of two links differ: a list for `tsugi diff`, and what `--max-stack-growth` holds against its limit.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use tsugi_base::{printable, units};
use tsugi_stack::{FunctionId, Graph, Root, RootKind};

use super::analysis_of;
use crate::read::changes::Entry;
use crate::record::Report;
use crate::stack::answers::{Answer, Answerer, Cause, TooMany};
use crate::stack::{Analysis, StackRecord};

/// A link's analysis, or why it has none.
pub type Analysed = Result<Analysis, String>;

pub fn analysed(report: &Report, json: &[u8]) -> Analysed {
    analysis_of(report, StackRecord::from_json(json)?)
}

pub struct StackChange {
    /// Like "the stack of `main`".
    stack: String,
    old: Option<Need>,
    new: Option<Need>,
}

struct Need {
    bytes: u64,
    causes: Vec<Cause>,
}

impl From<Answer> for Need {
    fn from(Answer { bytes, causes, .. }: Answer) -> Self {
        Self { bytes, causes }
    }
}

impl StackChange {
    fn growth(&self) -> i128 {
        let bytes = |need: &Option<Need>| i128::from(need.as_ref().map_or(0, |need| need.bytes));
        bytes(&self.new) - bytes(&self.old)
    }

    /// The first reason for having no bound that the old link did not have.
    fn new_cause(&self) -> Option<&Cause> {
        let known = self.old.iter().flat_map(|need| &need.causes);
        let known: BTreeSet<_> = known.map(|cause| (&cause.function, cause.kind)).collect();
        self.new.as_ref()?.causes.iter().find(|cause| !known.contains(&(&cause.function, cause.kind)))
    }

    fn is_worth_a_line(&self) -> bool {
        let is_bounded = |need: &Option<Need>| need.as_ref().map(|need| need.causes.is_empty());
        self.growth() != 0 || is_bounded(&self.old) != is_bounded(&self.new) || self.new_cause().is_some()
    }

    pub(in crate::read) fn entry(&self) -> Entry {
        let spell = |need: &Need| match need.causes.is_empty() {
            true => need.bytes.to_string(),
            false => format!("unbounded ({} for the rest)", need.bytes),
        };
        let change = match (&self.old, &self.new) {
            (Some(old), Some(new)) => format!("{} -> {}", spell(old), spell(new)),
            (None, Some(new)) => format!("new, {}", spell(new)),
            (_, None) => "gone".into(),
        };
        let cause = self.new_cause().map(|cause| format!("; {}", cause.message)).unwrap_or_default();
        let [subject, detail] = [&self.stack, &(change + &cause)].map(|text| printable::line(text).into_owned());
        let [old_size, new_size] = [&self.old, &self.new].map(|need| need.as_ref().map(|need| need.bytes));
        let bounded = self.new.as_ref().map(|need| need.causes.is_empty());
        Entry { bounded, ..Entry::new(&self.stack, subject, detail).sized(old_size, new_size) }
    }

    /// What is wrong, if it may have grown by more than `limit`.
    pub fn excess(&self, limit: u64) -> Option<String> {
        if let Some(cause) = self.new_cause() {
            return Some(format!("{} can grow without bound: {}", self.stack, cause.message));
        }
        let growth = u64::try_from(self.growth()).ok().filter(|&growth| growth > limit)?;
        Some(format!("{} has grown by {}, more than --max-stack-growth allows", self.stack, units::bytes(growth)))
    }
}

/// The largest change first, or else why the stacks cannot be compared.
pub fn between(old: &Analysed, new: &Analysed) -> Result<Vec<StackChange>, String> {
    let old = old.as_ref().map_err(|reason| format!("the old link has no call graph: {reason}"))?;
    let new = new.as_ref().map_err(|reason| format!("the new link has no call graph: {reason}"))?;
    let mut changes = compare(&old.graph, &new.graph).map_err(|TooMany| "there are too many".to_owned())?;
    changes.retain(StackChange::is_worth_a_line);
    changes.sort_by_key(|change| Reverse(change.growth().abs()));
    Ok(changes)
}

/// Entry points are paired whatever their names, and namesakes in their order.
fn key<'g>(graph: &'g Graph, root: &Root) -> Option<&'g str> {
    (root.kind != RootKind::Entry).then(|| &*graph.function(root.function).name)
}

fn compare(old: &Graph, new: &Graph) -> Result<Vec<StackChange>, TooMany> {
    let (mut before, mut after) = (Answerer::new(old), Answerer::new(new));
    let mut old_roots = BTreeMap::<_, VecDeque<Answer>>::new();
    for (root, answer) in old.roots.iter().zip(before.roots()?) {
        old_roots.entry(key(old, root)).or_default().push_back(answer);
    }
    let old_functions: BTreeMap<&str, FunctionId> =
        old.function_ids().flat_map(|id| old.function(id).names().map(move |name| (name, id))).collect();
    let stack_of = |answer: &Answer| format!("the stack of `{}`", answer.function.shown());
    let mut changes = Vec::new();
    for (root, answer) in new.roots.iter().zip(after.roots()?) {
        let earlier = match old_roots.get_mut(&key(new, root)).and_then(VecDeque::pop_front) {
            // A function that has only now become a root has not grown from nothing.
            None => old_functions.get(&*answer.function.name).map(|&id| before.answer(id, Some(root))).transpose()?,
            paired => paired,
        };
        changes.push(StackChange { stack: stack_of(&answer), old: earlier.map(Need::from), new: Some(answer.into()) });
    }
    let gone = old_roots.into_values().flatten();
    changes.extend(gone.map(|answer| StackChange { stack: stack_of(&answer), old: Some(answer.into()), new: None }));
    if let (Some(old), Some(new)) = (before.nesting()?, after.nesting()?) {
        let [old, new] = [old, new].map(|nested| Some(Need { bytes: nested.bytes, causes: nested.causes }));
        changes.push(StackChange { stack: "the main stack with interrupts nested".into(), old, new });
    }
    Ok(changes)
}
