//! The names of instrumented functions and loops.

use std::collections::BTreeMap;

use gable_binary::{Binary, Position, Signature, Symbolizer, exact_name, signatures};
use gable_rewrite::Function;

use super::{Candidate, Decision, Size};

/// How names are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    /// As `gable sample` names functions: C++ with its parameters. A loop has its file and lines.
    Plain,
    /// Parameters only when they are asked for, and a loop as `{line,column}-{line,column}`.
    Terse,
}

/// What a name says besides the function.
#[derive(Clone, Debug)]
#[expect(missing_docs)]
pub struct Labels {
    pub spelling: Spelling,
    pub file: bool,
    pub line: bool,
    pub result: bool,
    pub parameters: bool,
}

pub struct Labeller<'a> {
    binary: &'a Binary,
    symbolizer: Symbolizer,
    labels: &'a Labels,
}

/// A function about which nothing is decided yet.
pub fn candidate(binary: &Binary, function: &Function) -> Candidate {
    let address = function.address;
    let symbol = function.symbol.as_deref();
    Candidate {
        name: symbol.map_or_else(|| binary.unnamed_function(address), |at| exact_name(at, true)),
        label: String::new(),
        source: None,
        address,
        size: Size { instructions: function.instructions as u64, bytes: function.size },
        overlaps: function.overlaps,
        decision: Decision::Small,
        loops: Vec::new(),
    }
}

fn last_part(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl<'a> Labeller<'a> {
    pub fn new(binary: &'a Binary, labels: &'a Labels) -> Self {
        Self { binary, symbolizer: Symbolizer::new(binary), labels }
    }

    pub fn has_lines(&self) -> bool {
        self.symbolizer.has_lines()
    }

    pub fn source(&self, address: u64) -> Option<String> {
        Some(self.symbolizer.position(address)?.file.to_owned())
    }

    /// Names the chosen functions. `loops` has the addresses in each loop of each function.
    pub fn label(
        &self,
        functions: &[Function],
        candidates: &mut [Candidate],
        loops: &[Vec<Vec<u64>>],
    ) {
        let is_taken = |address| {
            let found = candidates.binary_search_by_key(&address, |candidate| candidate.address);
            found.is_ok_and(|index| candidates[index].decision.is_taken())
        };
        let needs_types = self.labels.result || self.labels.parameters;
        let types = needs_types.then(|| signatures(self.binary, is_taken));
        let all = candidates.iter_mut().zip(functions).zip(loops);
        for ((candidate, function), loops) in all.filter(|at| at.0.0.decision.is_taken()) {
            let name = self.with_types(
                function,
                &candidate.name,
                types.as_ref().and_then(|all| all.get(&function.address)),
            );
            let needs_place = self.labels.file || self.labels.line || !loops.is_empty();
            let start = needs_place.then(|| self.symbolizer.position(function.address)).flatten();
            let place = self.place(start);
            candidate.label = format!("{name}{place}");
            let mut seen = BTreeMap::<String, usize>::new();
            for (index, addresses) in loops.iter().enumerate() {
                // The vector and the scalar copy of a loop have the same lines.
                let span = self.span(start, addresses, index);
                let count = seen.entry(span.clone()).or_default();
                *count += 1;
                let copy = if *count > 1 { format!(" #{count}") } else { String::new() };
                candidate.loops.push(format!("{name} [{span}{copy}]{place}"));
            }
        }
    }

    fn with_types(&self, function: &Function, name: &str, types: Option<&Signature>) -> String {
        let Labels { spelling, result, parameters, .. } = *self.labels;
        let bare =
            function.symbol.as_deref().map_or_else(|| name.to_owned(), |at| exact_name(at, false));
        let name = match types {
            // A C++ symbol spells its parameters more fully than the debug information does.
            Some(types) if parameters && bare == name => {
                format!("{name}({})", types.parameters.join(", "))
            }
            _ if parameters || spelling == Spelling::Plain => name.to_owned(),
            _ => bare,
        };
        types.filter(|_| result).map_or_else(|| name.clone(), |at| format!("{} {name}", at.result))
    }

    fn place(&self, start: Option<Position<'_>>) -> String {
        match (start, self.labels.file, self.labels.line) {
            (Some(start), true, true) => format!(" [{}:{}]", last_part(start.file), start.line),
            (Some(start), true, false) => format!(" [{}]", last_part(start.file)),
            (Some(start), false, true) => format!(" [{}]", start.line),
            _ => String::new(),
        }
    }

    /// Code that was inlined into a loop counts as the line that calls it.
    fn span(&self, start: Option<Position<'_>>, addresses: &[u64], index: usize) -> String {
        let positions = addresses.iter().filter_map(|&address| self.symbolizer.position(address));
        let own = positions.filter(|at| start.is_some_and(|start| start.file == at.file));
        let own: Vec<_> = own.map(|at| (at.line, at.column)).collect();
        match (own.iter().min().zip(own.iter().max()).zip(start), self.labels.spelling) {
            (None, _) => format!("loop#{index}"),
            (Some(((first, last), _)), Spelling::Terse) => {
                format!("{{{},{}}}-{{{},{}}}", first.0, first.1, last.0, last.1)
            }
            (Some(((first, last), start)), _) if first.0 == last.0 => {
                format!("loop, {} line {}", last_part(start.file), first.0)
            }
            (Some(((first, last), start)), _) => {
                format!("loop, {} lines {}-{}", last_part(start.file), first.0, last.0)
            }
        }
    }
}
