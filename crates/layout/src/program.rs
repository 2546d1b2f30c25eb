//! The scripts of one link as a single list of statements, with names turned into ids.

use bstr::{BString, ByteSlice};
use hashbrown::HashMap;
use tsugi_base::diagnostics::Provenance;
use tsugi_base::{Diagnostic, Diagnostics, Id, IdVec, Result};
use tsugi_script::{
    Assert, Assignment, Command, Expression, InputRule, Item, Name, Oddity, OutputSection, Place, ProgramHeader, Region,
};

use crate::class_table::Classes;
use crate::{AssignmentId, Dialect, OutputId, RegionId, RuleId, Site, Switch, error_at, made_up_place};

#[derive(Clone)]
pub enum Statement {
    Assign(AssignmentId),
    Assert(Assert),
    Output(OutputId),
    Insert { before: bool, anchor: Name, sections: usize },
}

/// A statement inside an output section.
#[derive(Clone)]
pub enum Step {
    Assign(AssignmentId),
    Assert(Assert),
    Inputs(RuleId),
    Data { size: u8, value: Expression },
    Fill(Expression),
}

#[derive(Clone)]
pub struct Rule {
    /// Absent for the rule that collects an output section's orphans.
    pub syntax: Option<InputRule>,
    pub output: OutputId,
    /// The script's own rule, if this one goes on with it in a later part of the section, or in a later use of a class.
    pub copy_of: Option<RuleId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OverlayRole {
    None,
    First,
    Later,
}

#[derive(Clone)]
pub struct Output {
    pub name: BString,
    /// The statement as written, less its items, which became `steps`.
    pub syntax: OutputSection,
    pub steps: Vec<Step>,
    pub region: Option<RegionId>,
    pub load_region: Option<RegionId>,
    /// The regions of `> A | B`, and the names that the script has for them. Empty if it names just one.
    pub spread: Vec<RegionId>,
    pub spread_names: Vec<Name>,
    /// No script mentions it.
    pub is_orphan: bool,
    /// The section that an orphan was placed by.
    pub anchor: Option<OutputId>,
    pub(crate) overlay: OverlayRole,
    /// Where the location counter goes after the last section of an overlay.
    pub(crate) dot_after: Option<Expression>,
}

impl Output {
    pub(crate) fn new(name: BString, syntax: OutputSection) -> Self {
        let (region, load_region, anchor, overlay) = (None, None, None, OverlayRole::None);
        Self {
            name,
            syntax,
            steps: Vec::new(),
            region,
            load_region,
            spread: Vec::new(),
            spread_names: Vec::new(),
            is_orphan: false,
            anchor,
            overlay,
            dot_after: None,
        }
    }

    /// The statement for a section that no script mentions. One that is not laid out stays at address zero.
    pub(crate) fn orphan(name: &[u8], is_laid_out: bool) -> Self {
        let text = name.to_str_lossy().into_owned();
        let place = made_up_place("orphan section", Provenance::Orphan, text.clone());
        let mut syntax = OutputSection::named(Name { text, place: place.clone() });
        syntax.address = (!is_laid_out).then(|| Expression::number(0, place));
        Self { is_orphan: true, region: Some(RegionId::unbounded()), ..Self::new(name.into(), syntax) }
    }

    pub fn discards(&self) -> bool {
        self.name == "/DISCARD/"
    }

    pub fn is_overlay(&self) -> bool {
        self.overlay != OverlayRole::None
    }

    /// The expressions around the colon.
    pub fn attributes(&self) -> impl Iterator<Item = &Expression> {
        let OutputSection { address, load_address, alignment, input_alignment, .. } = &self.syntax;
        [address, load_address, alignment, input_alignment].into_iter().flatten()
    }

    pub fn rules(&self) -> impl Iterator<Item = RuleId> {
        self.steps.iter().filter_map(|step| if let Step::Inputs(rule) = step { Some(*rule) } else { None })
    }
}

#[derive(Clone)]
pub struct NamedRegion {
    pub name: String,
    /// Absent for the unbounded region, and for a region that is used without being declared.
    pub syntax: Option<Region>,
}

/// Sections that must not refer to each other.
#[derive(Clone)]
pub struct CrossReferenceBan {
    pub sections: Vec<Name>,
    /// Only references to the first section are banned.
    pub only_to_first: bool,
}

#[derive(Clone)]
pub struct Program {
    pub statements: Vec<Statement>,
    pub assignments: IdVec<AssignmentId, Assignment>,
    pub outputs: IdVec<OutputId, Output>,
    pub rules: IdVec<RuleId, Rule>,
    pub regions: IdVec<RegionId, NamedRegion>,
    pub program_headers: Vec<ProgramHeader>,
    pub bans: Vec<CrossReferenceBan>,
    /// The spellings that only one of GNU ld and lld accepts.
    pub oddities: Vec<Oddity>,
    /// The words about the image that only Tsugi accepts.
    pub extensions: Vec<Place>,
    /// The rule that stands for `INIT_TABLE`. It takes only the linker's table.
    pub init_table: Option<RuleId>,
    pub dialect: Dialect,
    /// The statements that have another dialect.
    pub(crate) exceptions: HashMap<Site, Dialect>,
    pub(crate) has_sane_expressions: bool,
    pub(crate) classes: Classes,
    /// The sections of `OVERWRITE_SECTIONS` that no other statement gives a place.
    pub(crate) floating: Vec<OutputId>,
    region_ids: HashMap<String, RegionId>,
    assignments_by_target: HashMap<String, Vec<AssignmentId>>,
    pub(crate) outputs_by_name: HashMap<BString, Vec<OutputId>>,
    /// Regions in the order of their first use by a section, for the warning about undeclared ones.
    region_uses: Vec<(RegionId, Name)>,
    /// Where a region was declared, and where it was again.
    redeclarations: Vec<[Name; 2]>,
}

impl Default for Program {
    fn default() -> Self {
        Self {
            statements: Vec::new(),
            assignments: IdVec::default(),
            outputs: IdVec::default(),
            rules: IdVec::default(),
            regions: vec![NamedRegion { name: "*default*".into(), syntax: None }].into(),
            program_headers: Vec::new(),
            bans: Vec::new(),
            oddities: Vec::new(),
            extensions: Vec::new(),
            init_table: None,
            dialect: Dialect::GNU,
            exceptions: HashMap::new(),
            has_sane_expressions: false,
            classes: Classes::default(),
            floating: Vec::new(),
            region_ids: HashMap::from([("*default*".into(), RegionId::unbounded())]),
            assignments_by_target: HashMap::new(),
            outputs_by_name: HashMap::new(),
            region_uses: Vec::new(),
            redeclarations: Vec::new(),
        }
    }
}

impl Program {
    #[inline]
    pub fn dialect_at(&self, site: Site) -> Dialect {
        if self.exceptions.is_empty() {
            return self.dialect;
        }
        self.exceptions.get(&site).copied().unwrap_or(self.dialect)
    }

    /// Whether lld's rule applies to an output section.
    #[inline]
    pub(crate) fn follows(&self, switch: Switch, output: OutputId) -> bool {
        self.dialect_at(Site::Output(output)).has(switch)
    }

    pub fn set_dialect_at(&mut self, site: Site, dialect: Dialect) {
        match site {
            Site::Link => self.dialect = dialect,
            _ => drop(self.exceptions.insert(site, dialect)),
        }
    }

    /// Appends a command. One that is not about layout, such as `INPUT`, is handed back.
    pub fn add(&mut self, command: Command) -> Result<Option<Command>> {
        match command {
            Command::Assignment(assignment) => self.add_assignment(assignment),
            Command::Assert(assert) => self.statements.push(Statement::Assert(assert)),
            Command::Section(section) => drop(self.add_section(*section)?),
            Command::Class { name, rules } => self.add_class(name, rules)?,
            Command::Overlay(overlay) => self.add_overlay(*overlay)?,
            Command::Insert { before, anchor, sections } => {
                self.statements.push(Statement::Insert { before, anchor, sections })
            }
            Command::Region(region) => self.add_region(region),
            Command::RegionAlias { alias, region } => {
                let Some(&id) = self.region_ids.get(&region.text).filter(|&&id| id != RegionId::unbounded()) else {
                    return Err(error_at(&region.place, format!("region `{}` is not declared", region.text)));
                };
                if self.region_ids.insert(alias.text.clone(), id).is_some() {
                    return Err(error_at(&alias.place, format!("`{}` already names a region", alias.text)));
                }
            }
            Command::ProgramHeader(header) => self.program_headers.push(header),
            Command::NoCrossRefs { sections, only_to_first } => {
                self.bans.push(CrossReferenceBan { sections, only_to_first });
            }
            Command::Oddity(oddity) => self.oddities.push(oddity),
            Command::Extension(place) => self.extensions.push(place),
            Command::SaneExpressions => self.has_sane_expressions = true,
            other => return Ok(Some(other)),
        }
        Ok(None)
    }

    /// A second declaration replaces the bounds, and adds to the attributes.
    fn add_region(&mut self, mut region: Region) {
        let id = self.region_named(&region.name.text);
        if let Some(earlier) = self.regions[id].syntax.take() {
            region.attributes.splice(0..0, earlier.attributes);
            self.redeclarations.push([earlier.name, region.name.clone()]);
        }
        self.regions[id].syntax = Some(region);
    }

    pub fn add_assignment(&mut self, assignment: Assignment) {
        let id = self.number_assignment(assignment);
        self.statements.push(Statement::Assign(id));
    }

    fn number_assignment(&mut self, assignment: Assignment) -> AssignmentId {
        let id = AssignmentId::new(self.assignments.len());
        self.assignments_by_target.entry_ref(&assignment.target.text).or_default().push(id);
        self.assignments.push(assignment)
    }

    /// In the order in which they were read.
    pub(crate) fn assignments_to(&self, name: &str) -> &[AssignmentId] {
        self.assignments_by_target.get(name).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn add_section(&mut self, mut syntax: OutputSection) -> Result<OutputId> {
        let name = &syntax.name;
        if let (Some(_), Some(region)) = (&syntax.load_address, &syntax.trailer.load_region) {
            return Err(error_at(&region.place, format!("section `{}` has both AT() and a load region", name.text)));
        }
        if let (true, Some(alignment)) = (syntax.aligns_with_input, &syntax.alignment) {
            return Err(error_at(
                &alignment.place,
                format!("section `{}` has both ALIGN and ALIGN_WITH_INPUT", name.text),
            ));
        }
        if let (Some(address), [second, ..]) = (&syntax.address, &syntax.trailer.further_regions[..]) {
            let error = Diagnostic::error(format!("section `{}` has both an address and several regions", name.text));
            return Err(error.at(address.place.clone(), "").at(second.place.clone(), "").into());
        }
        let id = OutputId::new(self.outputs.len());
        let mut steps = Vec::new();
        std::mem::take(&mut syntax.items).into_iter().try_for_each(|item| self.add_steps(item, id, &mut steps))?;
        let load_region = syntax.trailer.load_region.as_ref().map(|name| self.used_region(name));
        let region = match &syntax.trailer.region {
            Some(name) => self.used_region(name),
            None => load_region.filter(|_| syntax.address.is_none()).unwrap_or(RegionId::unbounded()),
        };
        let (name, trailer) = (syntax.name.text.as_str().into(), &syntax.trailer);
        let first = trailer.region.iter().filter(|_| !trailer.further_regions.is_empty());
        let spread_names: Vec<Name> = first.chain(&trailer.further_regions).cloned().collect();
        let (spread, region) = (self.distinct_regions(&spread_names)?, Some(region));
        self.add_output(Output { steps, region, load_region, spread, spread_names, ..Output::new(name, syntax) });
        self.statements.push(Statement::Output(id));
        Ok(id)
    }

    fn distinct_regions(&mut self, names: &[Name]) -> Result<Vec<RegionId>> {
        let mut regions = Vec::new();
        for name in names {
            let region = self.used_region(name);
            if regions.contains(&region) {
                return Err(error_at(&name.place, format!("region `{}` is named twice", self.regions[region].name)));
            }
            regions.push(region);
        }
        Ok(regions)
    }

    fn add_init_table(&mut self, place: Place, output: OutputId) -> Result<RuleId> {
        if let Some(earlier) = self.init_table_place() {
            let error = Diagnostic::error("there is more than one INIT_TABLE").at(place, "");
            return Err(error.at(earlier.clone(), "this one lists everything").into());
        }
        let rule = self.rules.push(Rule { syntax: Some(InputRule::without_patterns(place)), output, copy_of: None });
        Ok(*self.init_table.insert(rule))
    }

    pub fn init_table_place(&self) -> Option<&Place> {
        Some(&self.rules[self.init_table?].syntax.as_ref()?.place)
    }

    /// A `RESERVE`, `> A | B`, `PACK` or `INIT_TABLE`. Most scripts have none.
    pub fn first_use_of_banks(&self) -> Option<&Place> {
        let regions = self.regions.iter().flat_map(|region| &region.syntax);
        let reserved = regions.flat_map(|region| &region.reserved).map(|reserved| &reserved.place);
        let trailers = self.outputs.iter().map(|output| &output.syntax.trailer);
        let spread = trailers.clone().flat_map(|trailer| &trailer.further_regions).map(|name| &name.place);
        let packed = trailers.flat_map(|trailer| &trailer.packing).map(|packing| &packing.place);
        reserved.chain(spread).chain(packed).chain(self.init_table_place()).next()
    }

    pub(crate) fn add_output(&mut self, output: Output) -> OutputId {
        self.outputs_by_name.entry(output.name.clone()).or_default().push(OutputId::new(self.outputs.len()));
        self.outputs.push(output)
    }

    fn add_steps(&mut self, item: Item, output: OutputId, steps: &mut Vec<Step>) -> Result<()> {
        let step = match item {
            Item::Assignment(assignment) => Step::Assign(self.number_assignment(assignment)),
            Item::Assert(assert) => Step::Assert(assert),
            Item::Inputs(rule) => Step::Inputs(self.rules.push(Rule { syntax: Some(rule), output, copy_of: None })),
            Item::Data { size, value } => Step::Data { size, value },
            Item::Fill(fill) => Step::Fill(fill),
            Item::InitTable(place) => Step::Inputs(self.add_init_table(place, output)?),
            Item::Class(used) => {
                steps.extend(self.use_class(&used, output)?.into_iter().map(Step::Inputs));
                return Ok(());
            }
            // A linker that is asked for its version has replaced it.
            Item::LinkerVersion(_) => return Ok(()),
        };
        steps.push(step);
        Ok(())
    }

    fn region_named(&mut self, name: &str) -> RegionId {
        let regions = &mut self.regions;
        *self
            .region_ids
            .entry_ref(name)
            .or_insert_with(|| regions.push(NamedRegion { name: name.into(), syntax: None }))
    }

    /// The region of this name or alias.
    pub fn find_region(&self, name: &str) -> Option<RegionId> {
        self.region_ids.get(name).copied()
    }

    fn used_region(&mut self, name: &Name) -> RegionId {
        let is_new = !self.region_ids.contains_key(&name.text);
        let id = self.region_named(&name.text);
        if is_new {
            self.region_uses.push((id, name.clone()));
        }
        id
    }

    pub(crate) fn warn_of_regions(&self, diagnostics: &Diagnostics) {
        let undeclared = self.region_uses.iter().filter(|(id, _)| self.regions[*id].syntax.is_none());
        diagnostics.report_all(undeclared.map(|(_, name)| {
            Diagnostic::warning(format!("region `{}` is not declared", name.text))
                .of_lint("undeclared-region")
                .at(name.place.clone(), "it is taken to start at address 0")
                .note("declare it in MEMORY, or name a region that is declared there")
        }));
        diagnostics.report_all(self.redeclarations.iter().map(|[earlier, later]| {
            Diagnostic::warning(format!("region `{}` is declared twice", later.text))
                .of_lint("redeclared-region")
                .at(later.place.clone(), "these bounds count")
                .at(earlier.place.clone(), "of this, only the attributes do")
                .note("remove one declaration, or give it a name of its own")
        }));
    }

    /// The output sections, in the order of their statements.
    pub fn ordered_outputs(&self) -> impl DoubleEndedIterator<Item = OutputId> {
        self.statements.iter().filter_map(|statement| match statement {
            Statement::Output(id) => Some(*id),
            _ => None,
        })
    }

    /// Every expression but those of `PHDRS` and fills.
    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.assignments.iter().map(|assignment| &assignment.value).chain(self.unassigned_expressions())
    }

    /// Those of them that are not the value of an assignment.
    pub(crate) fn unassigned_expressions(&self) -> impl Iterator<Item = &Expression> {
        let regions = self.regions.iter().flat_map(|region| &region.syntax);
        let outside = self.statements.iter().filter_map(|statement| match statement {
            Statement::Assert(assert) => Some(&assert.condition),
            _ => None,
        });
        let inside = self.outputs.iter().flat_map(|output| &output.steps).filter_map(|step| match step {
            Step::Assert(assert) => Some(&assert.condition),
            Step::Data { value, .. } => Some(value),
            _ => None,
        });
        let attributes = self.outputs.iter().flat_map(Output::attributes);
        let regions =
            regions.flat_map(|region| [&region.origin, &region.length].into_iter().chain(region.properties()));
        regions.chain(attributes).chain(outside).chain(inside)
    }

    /// The expressions whose values become bytes of the output, such as that of `LONG(handler)`.
    pub fn data_expressions(&self) -> impl Iterator<Item = &Expression> {
        let steps = self.outputs.iter().filter(|output| !output.discards()).flat_map(|output| &output.steps);
        steps.filter_map(|step| if let Step::Data { value, .. } = step { Some(value) } else { None })
    }
}
