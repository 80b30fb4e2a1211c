//! Planning the probes of one file: which functions and loops get them, and under what names.

mod labels;
mod probes;
mod rules;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use gable_binary::Binary;
use gable_rewrite::{
    Applier, CodeFile, Entries, Function, Graph, Loops, Patch, Refusal, Skip, link,
};
use gable_wire::Field;
use gable_wire::probes::{Name, Table};
use rayon::prelude::*;

use labels::Labeller;
pub use labels::{Labels, Spelling};
pub use rules::{Candidate, Decision, Patterns, Rules, Size};

/// What to instrument, and how.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Which functions.
    pub rules: Rules,
    /// Whether their outermost loops get probes too.
    pub loops: bool,
    /// Whether a function with no room for a jump may get a trap.
    pub entries: Entries,
    /// What their names say.
    pub labels: Labels,
    /// `KEY=VALUE`: defaults to keep in a rewritten file.
    pub environment: Vec<String>,
    /// Whether to find every function's source file, which takes time.
    pub needs_sources: bool,
}

/// The probes of one file.
pub struct Plan<'a> {
    /// Every function, by address.
    pub candidates: Vec<Candidate>,
    /// Whether it has the debug information that labels come from.
    pub has_lines: bool,
    file: CodeFile<'a>,
    patch: Patch,
}

impl<'a> Plan<'a> {
    /// Chooses the functions and relocates them.
    pub fn new(binary: &'a Binary, settings: &Settings, applier: Applier) -> Result<Self, Refusal> {
        let file = CodeFile::new(binary, applier)?;
        let labeller = Labeller::new(binary, &settings.labels);
        let mut candidates: Vec<_> =
            file.functions().par_iter().map(|at| labels::candidate(binary, at)).collect();
        if settings.needs_sources || settings.rules.has_module_patterns() {
            candidates.iter_mut().for_each(|at| at.source = labeller.source(at.address));
        }
        let pairs = candidates.par_iter_mut().zip(file.functions());
        let loops: Vec<_> = pairs
            .map(|(candidate, function)| decide(&file, function, candidate, settings))
            .collect();
        labeller.label(file.functions(), &mut candidates, &loops);

        let mut names = Vec::new();
        let mut chosen = Vec::new();
        for (index, candidate) in
            candidates.iter().enumerate().filter(|at| at.1.decision.is_taken())
        {
            chosen.push((index, names.len() as u32));
            let texts = [(false, &candidate.label)]
                .into_iter()
                .chain(candidate.loops.iter().map(|at| (true, at)));
            names.extend(texts.map(|(is_loop, text)| Name { is_loop, text: text.clone().into() }));
        }
        let relocate = |&(index, number): &(usize, u32)| {
            probes::insert(&file, &file.functions()[index], number, settings.loops)
        };
        let (results, mut copies): (Vec<_>, _) =
            (chosen.par_iter().map(relocate).collect(), Vec::new());
        for ((index, _), result) in chosen.into_iter().zip(results) {
            match result {
                Ok(copy) => copies.push(copy),
                Err(skip) => candidates[index].decision = Decision::Unsafe(skip),
            }
        }
        let patch = link(&file, copies, table(names, settings).to_data(), settings.entries)?;
        for candidate in
            candidates.iter_mut().filter(|at| patch.no_room.binary_search(&at.address).is_ok())
        {
            candidate.decision = Decision::Unsafe(Skip::NoRoom);
        }
        Ok(Self { candidates, has_lines: labeller.has_lines(), file, patch })
    }

    /// The functions that have probes.
    pub fn instrumented(&self) -> impl Iterator<Item = &Candidate> {
        self.candidates.iter().filter(|candidate| candidate.decision.is_taken())
    }

    /// How many of those are entered through a trap.
    pub fn trapped(&self) -> usize {
        self.patch.trapped.len()
    }

    /// The file with its probes.
    pub fn rewritten_file(&self) -> Result<Vec<u8>, Refusal> {
        self.patch.rewritten_file(&self.file)
    }

    /// The probes as an add-on, if there are any.
    pub fn add_on(&self) -> Option<Vec<u8>> {
        self.instrumented().next().map(|_| self.patch.add_on(&self.file))
    }
}

/// Gives the addresses of the instructions of each loop that is to have probes.
fn decide(
    file: &CodeFile<'_>,
    function: &Function,
    candidate: &mut Candidate,
    settings: &Settings,
) -> Vec<Vec<u64>> {
    let rules = &settings.rules;
    let path = file.binary().path();
    if let Some(decision) = rules.exclusion(file.binary(), candidate) {
        candidate.decision = decision;
        return Vec::new();
    }
    let graph = Graph::new(file, function);
    let loops = graph.as_ref().map(|graph| Loops::new(graph).members).unwrap_or_default();
    let calls_pointer = graph.as_ref().is_ok_and(Graph::has_indirect_call);
    candidate.decision =
        rules.choose(path, candidate, function.is_weak, !loops.is_empty(), calls_pointer);
    match graph {
        Err(skip) if candidate.decision.is_taken() => candidate.decision = Decision::Unsafe(skip),
        Ok(graph) if candidate.decision.is_taken() && settings.loops => {
            let addresses = |blocks: &Vec<_>| {
                blocks.iter().flat_map(|&at| graph.instructions(at)).map(|at| at.ip()).collect()
            };
            return loops.iter().map(addresses).collect();
        }
        _ => {}
    }
    Vec::new()
}

fn table(names: Vec<Name>, settings: &Settings) -> Table {
    let mut hasher = DefaultHasher::new();
    names.iter().for_each(|name| (name.is_loop, &name.text).hash(&mut hasher));
    let environment = settings.environment.iter().map(|entry| entry.clone().into()).collect();
    Table { hash: hasher.finish(), names, environment }
}

fn stored_table(program: &Path) -> Option<Table> {
    let binary = Binary::open(program).ok()?;
    Table::decode(&mut Table::bytes_in(gable_rewrite::patch_data(&binary)?)?)
}

/// Whether a program is an instrumented copy.
pub fn has_probes(program: &Path) -> bool {
    stored_table(program).is_some()
}

/// The variables that were stored in an instrumented copy, and that are not set now.
pub(crate) fn stored_environment(program: &Path) -> Vec<(String, String)> {
    let entries =
        stored_table(program).unwrap_or_default().environment.into_iter().filter_map(|entry| {
            String::from_utf8(entry)
                .ok()?
                .split_once('=')
                .map(|(key, value)| (key.to_owned(), value.to_owned()))
        });
    entries.filter(|(key, _)| std::env::var_os(key).is_none()).collect()
}
