//! Which of a script's symbols matter to the program, and which of those say where a section starts or ends.

use hashbrown::HashSet;
use tsugi_script::{Assignment, Expression, Place, SectionProperty, Term};

use crate::{Layout, OutputId, Program, Statement, Step};

/// It lies among the small data, but bounds nothing.
const GLOBAL_POINTER: &str = "__global_pointer$";

/// Who has to use a value for it to count. Each includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Users {
    /// Objects, and data commands outside checksums.
    Program,
    /// What gives addresses, and checksums.
    Layout,
    Assertions,
}

pub struct Uses<'p> {
    names: HashSet<&'p str>,
    /// `ADDR`, `SIZEOF` and `LOADADDR`, wherever their values are used.
    properties: Vec<(SectionProperty, &'p str, &'p Place)>,
}

impl<'p> Uses<'p> {
    pub fn new(program: &'p Program, users: Users, is_used_by_objects: &dyn Fn(&str) -> bool) -> Self {
        let mut by_target = hashbrown::HashMap::<&str, Vec<&Expression>>::new();
        program.assignments.iter().for_each(|it| by_target.entry(&it.target.text).or_default().push(&it.value));
        let mut uses = Self { names: HashSet::new(), properties: Vec::new() };
        let targets = program.assignments.iter().map(|assignment| assignment.target.text.as_str());
        let mut pending: Vec<&Expression> = Vec::new();
        for name in targets.filter(|&name| if name == "." { users >= Users::Layout } else { is_used_by_objects(name) })
        {
            uses.names.insert(name);
            pending.extend(by_target.remove(name).unwrap_or_default());
        }
        match users {
            Users::Program => pending.extend(program.data_expressions().filter(|value| !value.has_checksum())),
            Users::Layout => {
                pending.extend(program.data_expressions().chain(program.outputs.iter().flat_map(|it| it.attributes())))
            }
            Users::Assertions => pending.extend(program.unassigned_expressions()),
        }
        while let Some(expression) = pending.pop() {
            expression.walk(&mut |part| match &part.term {
                Term::Symbol(name) => {
                    uses.names.insert(name);
                    pending.extend(by_target.remove(name.as_str()).unwrap_or_default());
                }
                Term::OfSection(property, name) if *property != SectionProperty::Alignment => {
                    uses.properties.push((*property, name, &part.place))
                }
                _ => {}
            });
        }
        uses
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// Whether a symbol is used, and stands for the place of its assignment.
    pub fn is_label(&self, assignment: &Assignment) -> bool {
        let name = assignment.target.text.as_str();
        !assignment.moves_dot() && name != GLOBAL_POINTER && self.has(name) && assignment.value.reads_dot()
    }

    pub fn properties_of(&self, section: &[u8]) -> impl Iterator<Item = (SectionProperty, &'p Place)> {
        self.properties
            .iter()
            .filter(move |it| it.1.as_bytes() == section)
            .map(|&(property, _, place)| (property, place))
    }
}

impl Layout {
    /// The first label among the assignments that directly follow a section.
    pub(super) fn label_behind(&self, id: OutputId, uses: &Uses<'_>) -> Option<&Assignment> {
        let is_own =
            |statement: &Statement| matches!(*statement, Statement::Output(other) if self.whole_of(other) == id);
        let last = self.program.statements.iter().rposition(is_own)?;
        let mut assignments = self.program.statements[last + 1..].iter().map_while(|statement| match statement {
            Statement::Assign(id) => {
                let assignment = &self.program.assignments[*id];
                (!assignment.moves_dot() || assignment.value.reads_dot()).then_some(Some(assignment))
            }
            Statement::Output(_) => None,
            Statement::Assert(_) | Statement::Insert { .. } => Some(None),
        });
        assignments.find_map(|assignment| assignment.filter(|it| uses.is_label(it)))
    }

    /// The words by which the script hands on where a section starts or ends.
    pub(super) fn bounds_in_use(&self, id: OutputId, uses: &Uses<'_>) -> Vec<Place> {
        let inside = self.whole_steps(id).iter().filter_map(|step| match step {
            Step::Assign(id) => Some(&self.program.assignments[*id]).filter(|assignment| uses.is_label(assignment)),
            _ => None,
        });
        let labels = inside.chain(self.label_behind(id, uses)).map(|label| &label.target.place);
        let properties = uses.properties_of(&self.program.outputs[id].name).map(|(_, place)| place);
        labels.chain(properties).cloned().collect()
    }
}
