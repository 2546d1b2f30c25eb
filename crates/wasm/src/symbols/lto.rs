//! Link-time optimisation. Bitcode first resolves as a list of names, to learn which files are linked and which
//! definitions win. A plugin compiles those files, and resolution starts again with its objects.

use foldhash::{HashMap, HashSet};
use tsugi_base::{Diagnostics, Id, Result};
use tsugi_lto::{Job, OutputKind, Resolution, Source, Unit};

use super::load::Progress;
use super::{Resolver, State};
use crate::input::Inputs;
use crate::object;
use crate::options::Options;
use crate::program::{Extraction, Mentions, ObjectId, PerObject, Sources};

/// What earlier rounds decided.
#[derive(Default)]
pub struct Earlier<'a> {
    /// The objects that were linked. They stay linked: the compiler counted on their definitions.
    pub loaded: Vec<ObjectId>,
    /// The same in output order.
    finished: Vec<ObjectId>,
    extractions: Vec<Extraction<'a>>,
    pub generated: Vec<ObjectId>,
    pub sources: Sources,
}

/// Replaces the bitcode that is linked by generated objects. Returns `None` if the link is to stop there.
pub fn optimise<'a>(
    options: &'a Options,
    inputs: &mut Inputs<'a>,
    diagnostics: &Diagnostics,
) -> Result<Option<Earlier<'a>>> {
    let output_kind = match (options.relocatable, options.shared, options.pie) {
        (true, ..) => OutputKind::Relocatable,
        (_, true, _) => OutputKind::SharedLibrary,
        (.., true) => OutputKind::MovableExecutable,
        _ => OutputKind::Executable,
    };
    // A plugin inlines no wrapped definition, which is what one that `--defsym` replaces needs too.
    let replaced = options.aliases.iter().map(|alias| alias.name.clone());
    let wrapped = options.wrapped.iter().map(|wrap| wrap.name.clone()).chain(replaced).collect();
    let (output, threads) = (&options.output, options.threads);
    let job = Job { options: &options.lto, output, output_kind, wrapped, threads, diagnostics };
    let mut earlier = Earlier::default();
    // Generated code may call a library function that is bitcode too, and so need another round.
    while inputs.has_bitcode() {
        // The last resolution gives the warnings.
        let trial = Diagnostics::default();
        let mut resolver = Resolver::new(options, std::mem::take(&mut inputs.objects), &trial);
        let requested = resolver.load(&inputs.stubs, &mut Vec::new(), &earlier);

        let sources: Vec<_> =
            resolver.progress.loaded.iter().copied().filter(|&id| resolver.objects[id].bitcode.is_some()).collect();
        if trial.check().is_err() {
            trial.revise(|diagnostic| {
                diagnostics.report(diagnostic.clone());
                false
            });
            diagnostics.check()?;
        }
        if sources.is_empty() {
            inputs.objects = resolver.objects.drain(..).skip(1).collect();
            break;
        }
        let generated = resolver.compile(&job, &sources, &requested)?;
        if options.lto.stops_early() {
            return Ok(None);
        }
        let mentions = resolver.mentions(&sources)?;
        for &id in &sources {
            resolver.objects[id] = std::mem::take(&mut resolver.objects[id]).emptied();
        }
        inputs.objects = resolver.objects.drain(..).skip(1).collect();
        let Progress { loaded, finished, extractions, .. } = resolver.progress;
        earlier = Earlier { loaded, finished, extractions, ..earlier };
        let is_only = earlier.generated.is_empty() && generated.len() == 1;
        for each in generated {
            let number = if is_only { String::new() } else { format!("{}.", earlier.generated.len()) };
            let name = format!("{}.lto.{number}o", output.display());
            let object = object::read(each.bytes.leak()).map_err(|problem| problem.in_file(&name))?;
            // Resolution puts the linker's own object first.
            let id = ObjectId::new(inputs.objects.len() + 1);
            earlier.sources.add(id, &object, &mentions);
            earlier.generated.push(id);
            inputs.objects.push(object.renamed(name));
        }
    }
    Ok(Some(earlier))
}

impl<'a> Resolver<'a, '_> {
    fn source(&self, id: ObjectId) -> &Source<'a> {
        self.objects[id].bitcode.as_deref().expect("the sources are bitcode")
    }

    fn mentions(&self, sources: &[ObjectId]) -> Result<HashMap<&'a [u8], Mentions>> {
        let mut all: HashMap<_, Mentions> = HashMap::default();
        for &id in sources {
            let source = self.source(id);
            for name in source.ir.names(&source.name)? {
                let mentions = all.entry(name.text).or_default();
                let holder = || self.entry(str::from_utf8(name.text).ok()?).holder;
                if name.is_local {
                    mentions.local_definers.push(id);
                } else if name.is_defined && holder().is_some_and(|holder| holder.object == id) {
                    mentions.winner = Some(id);
                } else {
                    mentions.users.push(id);
                }
            }
        }
        Ok(all)
    }

    /// As in wasm-ld, generated objects come after the rest, and after the members that they need.
    pub(super) fn restore_order(&mut self, earlier: &Earlier<'a>) {
        if earlier.generated.is_empty() {
            return;
        }
        let mut ranks = PerObject::filled(usize::MAX - 1, self.objects.len());
        earlier.generated.iter().for_each(|&id| ranks[id] = usize::MAX);
        earlier.finished.iter().enumerate().for_each(|(rank, &id)| ranks[id] = rank);
        self.progress.finished.sort_by_key(|&id| ranks[id]);
        self.progress.extractions.extend(earlier.extractions.iter().cloned());
    }

    fn compile(&self, job: &Job<'_>, sources: &[ObjectId], requested: &[&'a str]) -> Result<Vec<tsugi_lto::Generated>> {
        let options = self.options;
        let native =
            self.progress.finished.iter().map(|&id| &self.objects[id]).filter(|object| object.bitcode.is_none());
        let mut used: HashSet<&str> = native
            .flat_map(|object| &object.symbols)
            .filter(|symbol| symbol.name_id.is_some())
            .map(|symbol| symbol.name)
            .collect();
        let targets = options.aliases.iter().flat_map(|alias| &alias.target);
        let wraps = options.wrapped.iter().flat_map(|wrap| [&wrap.name, &wrap.wrapper]);
        used.extend(
            options.entry.iter().chain(&options.forced_undefined).chain(targets).chain(wraps).map(String::as_str),
        );
        used.extend(requested.iter().chain(&["__wasm_call_dtors"]));

        let newest = sources.iter().map(|&id| self.source(id)).max_by_key(|source| source.ir.llvm_version());
        let newest = newest.expect("there is a source");
        let mut unit = Unit::start(job, &newest.name, newest.ir, true)?;
        let mut resolutions = Vec::new();
        // ThinLTO takes a variable's value even from a definition that lost. So one definition of each name that
        // `--defsym` replaces is said to win, and gives way after it is compiled, as one in machine code does.
        let mut replaced: HashSet<&str> = options.aliases.iter().map(|alias| alias.name.as_str()).collect();
        for &id in sources {
            let resolve = |symbol: tsugi_lto::Symbol| {
                let name = str::from_utf8(&symbol.name).unwrap_or_default();
                let entry = self.names.find(name).map(|name| self.entries[name]).unwrap_or_default();
                let definer = entry
                    .holder
                    .map(|holder| holder.object)
                    .filter(|_| matches!(entry.state, State::WeakDefined | State::Defined));
                let is_inside = definer.is_some_and(|definer| self.objects[definer].bitcode.is_some());
                // Only inline assembly has a name that resolution did not see.
                let is_own = definer == Some(id) || entry.state == State::Unseen;

                let is_exported = options.export_all || (options.export_dynamic && symbol.visibility == 0);
                match (symbol.is_defined(), is_own) {
                    (true, _) if replaced.remove(name) => Resolution::Needed,
                    (true, true) if options.relocatable || is_exported || used.contains(name) => Resolution::Needed,
                    (true, true) => Resolution::Private,
                    (true, false) if is_inside => Resolution::LostToInside,
                    (true, false) => Resolution::LostToOutside,
                    (false, _) if is_inside => Resolution::DefinedInside,
                    (false, _) if definer.is_some() => Resolution::DefinedOutside,
                    (false, _) if entry.state == State::InLibrary => Resolution::DefinedInLibrary,
                    (false, _) => Resolution::Undefined,
                }
            };
            resolutions.push(unit.claim(self.source(id))?.into_iter().map(resolve).collect());
        }
        unit.compile(resolutions)
    }
}
