//! The functions or lines of a program that an experiment may make faster.

use std::path::Path;

use foldhash::HashMap;
use gable_binary::{Binary, BinaryError, SourceFrame, Symbolizer};
use gable_wire::causal::Row;
use regex::Regex;

/// Code that is inlined from here counts as its caller's, unless the sources are chosen.
const SYSTEM_HEADERS: [&str; 4] = ["/usr/include/", "/usr/lib/", "/include/c++/", "/rustc/"];

/// What is made faster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unit {
    /// A function, with all that it calls.
    #[default]
    Function,
    /// A line, with all that it calls.
    Line,
}

/// Names that match one of `only`, if there is one, and none of `without`.
#[derive(Clone, Debug, Default)]
#[expect(missing_docs)]
pub struct Scope {
    pub only: Vec<Regex>,
    pub without: Vec<Regex>,
}

impl Scope {
    /// Whether something that goes by any of these names is in it.
    pub(super) fn holds(&self, names: &[&str]) -> bool {
        let matches = |pattern: &Regex| names.iter().any(|name| pattern.is_match(name));
        (self.only.is_empty() || self.only.iter().any(matches)) && !self.without.iter().any(matches)
    }
}

/// Which code may be chosen.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    /// Functions or lines.
    pub unit: Unit,
    /// By their paths. With no `only`, it is the program's own file.
    pub binaries: Scope,
    /// By `file` or `file:line`.
    pub sources: Scope,
    /// By their names.
    pub functions: Scope,
}

/// A function or a line.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// The function's name, or `file:line`.
    pub name: String,
    /// Where its first instruction is in the source.
    pub frame: SourceFrame,
    /// Where that is in its file.
    pub address: u64,
}

#[derive(Default)]
pub(super) struct Candidates {
    pub all: Vec<Candidate>,
    numbers: HashMap<String, u64>,
}

impl Choice {
    fn name(&self, frame: &SourceFrame) -> Option<String> {
        let file = frame.file.as_deref().unwrap_or_default();
        let line = frame.line.filter(|&line| line > 0).map(|line| format!("{file}:{line}"));
        let is_foreign = frame.inlined
            && self.sources.only.is_empty()
            && SYSTEM_HEADERS.iter().any(|directory| file.contains(directory));
        let is_chosen = !is_foreign
            && self.functions.holds(&[&frame.function])
            && self.sources.holds(&[file, line.as_deref().unwrap_or_default()]);
        match self.unit {
            Unit::Function => is_chosen.then(|| frame.function.clone()),
            Unit::Line => line.filter(|_| is_chosen),
        }
    }
}

impl Candidates {
    /// Adds those of a file, and gives their code.
    pub fn add(&mut self, path: &Path, choice: &Choice) -> Result<Vec<Row>, BinaryError> {
        let binary = Binary::open(path)?;
        let symbols = Symbolizer::new(&binary);
        let mut rows = Vec::new();
        for (addresses, _) in symbols.functions() {
            for &[start, end] in symbols.line_boundaries(addresses).array_windows() {
                for frame in symbols.frames(&binary, start).into_iter().rev() {
                    let Some(name) = choice.name(&frame) else { continue };
                    let candidate = *self.numbers.entry(name).or_insert_with_key(|name| {
                        self.all.push(Candidate { name: name.clone(), frame, address: start });
                        self.all.len() as u64 - 1
                    });
                    rows.push(Row { start, end, candidate });
                }
            }
        }
        Ok(rows)
    }
}
