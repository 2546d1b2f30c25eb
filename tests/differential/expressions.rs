//! Assignments to symbols and to the location counter, mixing numbers, absolute addresses and section offsets.

use crate::plan::{Feature, Home, Plan};

/// What an expression can name at this point of the script.
pub struct Scope<'a> {
    plan: &'a Plan,
    /// The output sections so far.
    pub sections: Vec<&'static str>,
    symbols: u32,
}

impl Scope<'_> {
    pub fn new(plan: &Plan) -> Scope<'_> {
        Scope { plan, sections: Vec::new(), symbols: 0 }
    }

    /// A few statements that suit both the inside of an output section and the space between two.
    pub fn statements(&mut self) -> Vec<String> {
        let plan = self.plan;
        let mut statements = Vec::new();
        if plan.chance(25) {
            statements.push(self.assign(".".into()));
        }
        if plan.sometimes(Feature::Expressions, 70) {
            statements.push(self.assign(self.expression(2)));
        }
        if plan.sometimes(Feature::ForwardReferences, 40) {
            statements.push(self.forward_reference());
        }
        if plan.sometimes(Feature::Provide, 35) {
            statements.push(self.conditional_definition());
        }
        if plan.sometimes(Feature::DotMoves, 60) || plan.sometimes(Feature::Fills, 40) || plan.chance(10) {
            statements.push(self.dot_move());
        }
        statements
    }

    /// The definitions that `forward_reference` and `conditional_definition` count on, for the end of the script.
    pub fn last_statements(&self) -> Vec<String> {
        let plan = self.plan;
        let mut statements = vec!["last = .;".into()];
        if plan.has(Feature::ForwardReferences) {
            statements.push(format!("late_number = {:#x};", plan.alignment()));
        }
        if plan.has(Feature::Provide) {
            statements.extend((0..3).map(|index| format!("PROVIDE(provided{index} = {});", self.address())));
        }
        statements
    }

    fn assign(&mut self, value: String) -> String {
        self.symbols += 1;
        format!("mark{} = {value};", self.symbols)
    }

    fn dot_move(&self) -> String {
        let amount = self.plan.alignment();
        self.plan.pick(&[
            format!(". = ALIGN({amount});"),
            format!(". = ALIGN({amount});"),
            format!(". = ALIGN(., {amount});"),
            format!(". += {amount};"),
            format!(". = {amount} + .;"),
            format!(". = ABSOLUTE(.) + {amount};"),
            format!(". = (. + {0}) & ~{0};", amount - 1),
            ". = .;".into(),
        ])
    }

    fn forward_reference(&mut self) -> String {
        let plan = self.plan;
        let later: Vec<_> = plan.kinds.iter().map(|kind| kind.name).filter(|it| !self.sections.contains(it)).collect();
        let section = later.last().copied().unwrap_or(".text");
        if plan.chance(20) {
            // A later section's size may depend on its address, but not once it is cut down to a constant.
            return plan.pick(&[". += late_number;".into(), format!(". += MIN(SIZEOF({section}), 1) * 16;")]);
        }
        let function = plan.pick(&["ADDR", "SIZEOF", "LOADADDR", "ALIGNOF"]);
        self.assign(plan.pick(&[
            format!("{function}({section})"),
            format!("{function}({section}) + late_number"),
            "last - .".into(),
            "last".into(),
            "c_root + 4".into(),
        ]))
    }

    fn conditional_definition(&mut self) -> String {
        let plan = self.plan;
        let name = format!("provided{}", plan.below(3));
        match plan.below(5) {
            0 => format!("{}({name} = {});", plan.pick(&["PROVIDE", "PROVIDE_HIDDEN"]), self.address()),
            1 => "setting = DEFINED(setting) ? setting : 0x20;".into(),
            2 => self.assign(name),
            _ => {
                let asked = plan.pick(&[&name, "setting", "b_root", "last", "mark1", "absent"]);
                self.assign(format!("DEFINED({asked}) ? 1 : 2"))
            }
        }
    }

    fn address(&self) -> String {
        let plan = self.plan;
        let mut choices = vec![".".into(), ".".into(), "ABSOLUTE(.)".into(), format!("ALIGN({})", plan.alignment())];
        if !self.sections.is_empty() {
            let section = plan.pick(&self.sections);
            choices.extend([format!("ADDR({section})"), format!("LOADADDR({section})"), "_start".into()]);
        }
        if plan.has_regions {
            choices.push(format!("ORIGIN({})", plan.pick(&Home::ALL).name()));
        }
        plan.pick(&choices)
    }

    fn number(&self) -> String {
        let plan = self.plan;
        let mut choices = vec![plan.below(20).to_string(), format!("{:#x}", plan.below(0x2000)), "1K".into()];
        if !self.sections.is_empty() {
            choices.push(format!("{}({})", plan.pick(&["SIZEOF", "ALIGNOF"]), plan.pick(&self.sections)));
        }
        if plan.has_regions {
            choices.push("LENGTH(ram)".into());
        }
        plan.pick(&choices)
    }

    fn expression(&self, depth: u32) -> String {
        let plan = self.plan;
        if depth == 0 || plan.chance(25) {
            return match plan.below(5) {
                0 if self.symbols > 0 => format!("mark{}", 1 + plan.below(self.symbols)),
                0..3 => self.address(),
                _ => self.number(),
            };
        }
        let operand = || self.expression(depth - 1);
        match plan.below(12) {
            0 => format!("{}({}, {})", plan.pick(&["MAX", "MIN"]), operand(), operand()),
            1 => format!("ALIGN({}, {})", operand(), plan.alignment()),
            2 => format!("ABSOLUTE({})", operand()),
            3 => format!(
                "({} {} {} ? {} : {})",
                operand(),
                plan.pick(&["<", ">=", "=="]),
                operand(),
                operand(),
                operand()
            ),
            4 => format!("({} {} {})", operand(), plan.pick(&["*", "/", "%", ">>", "<<"]), 1 + plan.below(7)),
            5 => format!("({} {} {})", operand(), plan.pick(&["&", "|"]), operand()),
            _ => format!("({} {} {})", operand(), plan.pick(&["+", "-"]), operand()),
        }
    }
}
