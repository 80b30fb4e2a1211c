//! The user's lines behind the Python that `torch.compile` generates.
//!
//! Inductor keeps, for each file that it generates, the traceback of the last operator of each
//! kernel there. Its cache gives those of an earlier run, whose source may have been edited or may
//! be that of another program with the same graph.

use std::collections::HashMap;
use std::fs;

use gable_cpython::{Authorship, TracebackEntry};

use super::python::Python;

/// A line that compiled code stands for.
pub struct Original {
    pub authorship: Authorship,
    pub file: String,
    pub function: String,
    pub line: u32,
}

/// The stretches of a generated file, each with its first line.
pub struct LineMap(Vec<(u32, Option<Original>)>);

impl LineMap {
    /// Takes the GIL.
    pub fn of(generated: &str, python: &Python) -> Self {
        let tracebacks = python.inductor_tracebacks(generated).unwrap_or_default();
        let imported = if tracebacks.is_empty() { Vec::new() } else { python.imported_files() };
        let mut sources = HashMap::new();
        let mut original = |entry: TracebackEntry<'_>| {
            let file = entry.file.to_owned();
            let read = || imported.contains(&file).then(|| fs::read(&file).ok()).flatten();
            let source = sources.entry(file.clone()).or_insert_with(read).as_ref()?;
            Some(Original {
                authorship: Authorship::of(&file),
                function: entry.function.to_owned(),
                line: entry.line_in(&String::from_utf8_lossy(source))?,
                file,
            })
        };
        let stretch = |(first_line, traceback): (u32, String)| {
            // Of equals this gives the last, which is the innermost.
            let shown = TracebackEntry::all(&traceback).max_by_key(|it| Authorship::of(it.file));
            (first_line, shown.and_then(&mut original))
        };
        Self(tracebacks.into_iter().map(stretch).collect())
    }

    pub fn original(&self, line: u32) -> Option<&Original> {
        let begun = self.0.partition_point(|&(first_line, _)| first_line <= line);
        self.0[..begun].last()?.1.as_ref()
    }
}
