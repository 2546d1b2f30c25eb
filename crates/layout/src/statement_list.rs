//! The statements as a linked list, for the two things that rearrange them: `INSERT` and orphans.

use hashbrown::HashMap;
use tsugi_base::Result;

use crate::state::Presence;
use crate::{Layout, OutputId, Statement, Switch, Traits, error_at};

/// A place in the list: the node after which something can be inserted. Node 0 stands before everything.
pub(crate) type Node = usize;

pub(crate) struct StatementList {
    nodes: Vec<(Option<Statement>, Option<Node>)>,
    node_of: HashMap<OutputId, Node>,
    pub last: Node,
}

impl StatementList {
    pub const START: Node = 0;

    /// Takes the statements out of the program, and carries out each `INSERT` on the statements before it.
    pub fn take(layout: &mut Layout) -> Result<Self> {
        let mut list = Self { nodes: vec![(None, None)], node_of: HashMap::new(), last: Self::START };
        let mut fragments = Vec::new();
        let mut pending = Vec::new();
        for statement in std::mem::take(&mut layout.program.statements) {
            match statement {
                Statement::Insert { before, anchor, .. } => {
                    fragments.push((std::mem::take(&mut pending), before, anchor))
                }
                other => pending.push(other),
            }
        }
        for statement in pending {
            list.insert(list.last, statement);
        }
        // A fragment whose anchor lies in another fragment waits for that one.
        while !fragments.is_empty() {
            let anchor_of = |name: &str| {
                layout.program.output_named(name.as_bytes(), &layout.state).filter(|id| list.node_of.contains_key(id))
            };
            let ready =
                fragments.iter().enumerate().find_map(|(index, fragment)| Some((index, anchor_of(&fragment.2.text)?)));
            let Some((index, anchor)) = ready else {
                let name = &fragments[0].2;
                return Err(error_at(
                    &name.place,
                    format!("INSERT finds no section `{}` in the statements after it", name.text),
                ));
            };
            let (statements, before, _) = fragments.remove(index);
            let is_enabled = |id: &OutputId| layout.state.outputs[*id].presence != Presence::Disabled;
            let previous = if before {
                list.outputs().take_while(|&id| id != anchor).filter(is_enabled).last()
            } else {
                Some(anchor)
            };
            let place = list.place_after(previous, layout);
            statements.into_iter().fold(place, |place, statement| list.insert(place, statement));
        }
        Ok(list)
    }

    pub fn insert(&mut self, after: Node, statement: Statement) -> Node {
        let node = self.nodes.len();
        if let Statement::Output(id) = statement {
            self.node_of.insert(id, node);
        }
        let next = self.nodes[after].1.replace(node);
        self.nodes.push((Some(statement), next));
        if after == self.last {
            self.last = node;
        }
        node
    }

    fn following(&self, node: Node) -> impl Iterator<Item = (Node, &Statement)> {
        let nodes = std::iter::successors(self.nodes[node].1, |&node| self.nodes[node].1);
        nodes.filter_map(|node| Some((node, self.nodes[node].0.as_ref()?)))
    }

    pub fn outputs(&self) -> impl Iterator<Item = OutputId> {
        self.following(Self::START)
            .filter_map(|(_, statement)| if let Statement::Output(id) = statement { Some(*id) } else { None })
    }

    /// Where something goes that follows a section, or that comes first. Assignments after the section belong to it,
    /// up to the first that moves the location counter, which belongs to the next section.
    pub fn place_after(&self, section: Option<OutputId>, layout: &Layout) -> Node {
        let mut place = section.map_or(Self::START, |id| self.node_of[&id]);
        // The script's first move sets the start address, and stays first.
        let mut skips_a_move = section.is_none();
        let mut before_move = None;
        for (node, statement) in self.following(place) {
            match statement {
                Statement::Assign(id) if layout.program.assignments[*id].moves_dot() => {
                    before_move = before_move.or((!skips_a_move).then_some(place));
                    skips_a_move = false;
                }
                Statement::Output(next) => {
                    let next = &layout.state.outputs[*next];
                    let uses_dot = !next.has_inputs || next.traits.contains(Traits::ALLOCATED);
                    return before_move.filter(|_| uses_dot).unwrap_or(place);
                }
                _ => {}
            }
            place = node;
        }
        place
    }

    pub fn node_of(&self, section: OutputId) -> Node {
        self.node_of[&section]
    }

    /// The last of the assignments to symbols that directly follow a node, or else that node. Sections that lld
    /// ignores do not count.
    pub fn after_symbols(&self, node: Node, layout: &Layout) -> Node {
        let is_symbol = |(_, statement): &(Node, &Statement)| match statement {
            Statement::Assign(id) => !layout.program.assignments[*id].moves_dot(),
            Statement::Output(id) => {
                let placed = &layout.state.outputs[*id];
                !(placed.has_inputs || placed.is_mentioned || placed.takes_table)
            }
            _ => false,
        };
        self.following(node).take_while(is_symbol).last().map_or(node, |(last, _)| last)
    }

    /// The script's first move of `.`, if it stands before all sections; or else the start.
    pub fn after_start_address(&self, layout: &Layout) -> Node {
        match self.following(self.after_symbols(Self::START, layout)).next() {
            Some((node, Statement::Assign(_) | Statement::Assert(_))) => node,
            _ => Self::START,
        }
    }

    pub fn into_statements(mut self) -> Vec<Statement> {
        let order: Vec<Node> = self.following(Self::START).map(|(node, _)| node).collect();
        order.into_iter().filter_map(|node| self.nodes[node].0.take()).collect()
    }
}

impl Layout {
    /// Carries out each `INSERT` under [`Switch::InsertPlace`].
    pub(crate) fn insert_beside_anchors(&mut self) -> Result<()> {
        if !self.program.dialect.has(Switch::InsertPlace) {
            return Ok(());
        }
        let (mut statements, mut outputs, mut moves) = (Vec::new(), Vec::new(), Vec::new());
        for statement in std::mem::take(&mut self.program.statements) {
            match statement {
                Statement::Insert { before, anchor, sections } => {
                    moves.push((outputs.split_off(outputs.len().saturating_sub(sections)), before, anchor));
                }
                Statement::Output(id) => {
                    outputs.push(id);
                    statements.push(statement);
                }
                _ => statements.push(statement),
            }
        }
        for (moved, before, anchor) in moves {
            statements
                .retain(|statement| !matches!(statement, Statement::Output(id) if moved.binary_search(id).is_ok()));
            let is_anchor = |statement: &Statement| match statement {
                Statement::Output(id) => self.program.outputs[*id].name == anchor.text,
                _ => false,
            };
            let Some(index) = statements.iter().position(is_anchor).map(|index| index + usize::from(!before)) else {
                return Err(error_at(&anchor.place, format!("INSERT finds no section `{}`", anchor.text)));
            };
            statements.splice(index..index, moved.into_iter().map(Statement::Output));
        }
        self.program.statements = statements;
        Ok(())
    }
}
