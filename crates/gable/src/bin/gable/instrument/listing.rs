//! Telling what was instrumented, and why the rest was not.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::Path;

use clap::{Args, ValueEnum};
use gable::document::{Block, Document, Style, counted, to_text};
use gable::instrument::{Candidate, Decision, Plan};

use crate::output;

#[derive(Args, Clone)]
pub struct Listings {
    /// List every function that was found
    #[arg(long, value_name = "FORM", num_args = 0..=1, default_missing_value = "functions")]
    print_available: Option<Form>,

    /// List those that get probes
    #[arg(long, value_name = "FORM", num_args = 0..=1, default_missing_value = "functions")]
    print_instrumented: Option<Form>,

    /// List the others, each with its reason
    #[arg(long, value_name = "FORM", num_args = 0..=1, default_missing_value = "functions")]
    print_excluded: Option<Form>,

    /// List those that other code enters in the middle
    #[arg(long, value_name = "FORM", num_args = 0..=1, default_missing_value = "functions")]
    print_overlapping: Option<Form>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Form {
    /// Names
    Functions,
    /// Source files, or else the program or library
    Modules,
    /// Names with their labels, addresses and sizes, and their loops
    #[value(name = "functions+")]
    FunctionsInFull,
    /// Modules and names
    Pair,
    /// Modules, and names as in functions+
    #[value(name = "pair+")]
    PairInFull,
}

type Listing = (&'static str, Option<Form>, fn(&Candidate) -> bool);

/// Lines with whatever a file's names could do to a terminal taken out.
fn harmless(lines: impl IntoIterator<Item = String>) -> String {
    let lines = lines.into_iter().map(|line| vec![Style::Plain.span(line)]).collect();
    output::without_colour(&to_text(&Document { blocks: vec![Block::Drawing(lines)] }, usize::MAX))
}

impl Listings {
    fn all(&self) -> [Listing; 4] {
        [
            ("available", self.print_available, |_| true),
            ("instrumented", self.print_instrumented, |at| at.decision.is_taken()),
            ("excluded", self.print_excluded, |at| !at.decision.is_taken()),
            ("overlapping", self.print_overlapping, |at| at.overlaps),
        ]
    }

    /// Asks for each listing that has not been asked for.
    pub fn add_all(&mut self) {
        let Self { print_available, print_instrumented, print_excluded, print_overlapping } = self;
        for form in [print_available, print_instrumented, print_excluded, print_overlapping] {
            form.get_or_insert(Form::PairInFull);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.all().iter().all(|listing| listing.1.is_none())
    }

    pub fn needs_sources(&self) -> bool {
        let mut forms = self.all().into_iter().filter_map(|listing| listing.1);
        forms.any(|form| !matches!(form, Form::Functions | Form::FunctionsInFull))
    }

    pub fn print(&self, file: &Path, plan: &Plan<'_>) -> io::Result<()> {
        let mut lines = Vec::new();
        for (title, form, is_listed) in self.all() {
            let (Some(form), mut seen) = (form, BTreeSet::new()) else { continue };
            let listed = plan.candidates.iter().filter(|candidate| is_listed(candidate));
            let rows =
                listed.flat_map(|candidate| rows(file, candidate, form, title == "excluded"));
            let rows = rows.filter(|row| form != Form::Modules || seen.insert(row.clone()));
            lines.extend(rows.map(|row| format!("[{title}] {row}")));
        }
        if lines.is_empty() { Ok(()) } else { io::stdout().write_all(harmless(lines).as_bytes()) }
    }
}

fn rows(file: &Path, candidate: &Candidate, form: Form, with_reason: bool) -> Vec<String> {
    let Candidate { name, label, address, size, decision, .. } = candidate;
    let module = candidate.source.clone().unwrap_or_else(|| file.display().to_string());
    let mut rows = match form {
        Form::Modules => return vec![module],
        Form::Functions | Form::Pair => vec![name.clone()],
        Form::FunctionsInFull | Form::PairInFull => {
            let name = if label.is_empty() { name } else { label };
            let first = format!(
                "{name} at {address:#x}, {} instructions, {} bytes",
                size.instructions, size.bytes
            );
            [first]
                .into_iter()
                .chain(candidate.loops.iter().filter(|_| decision.is_taken()).cloned())
                .collect()
        }
    };
    if with_reason {
        rows[0] += &format!(": {decision}");
    }
    if matches!(form, Form::Pair | Form::PairInFull) {
        rows.iter_mut().for_each(|row| *row = format!("{module}: {row}"));
    }
    rows
}

/// How many functions have probes and, as `verbosity` rises, why the others have none.
pub fn summary(file: &Path, plan: &Plan<'_>, verbosity: i32) -> String {
    let loops: usize = plan.instrumented().map(|candidate| candidate.loops.len()).sum();
    let loops = if loops > 0 {
        format!(", and {}", counted(loops, "loop", "loops"))
    } else {
        String::new()
    };
    let taken = plan.instrumented().count();
    let all = counted(plan.candidates.len(), "function", "functions");
    let mut lines = vec![format!("{}: instrumented {taken} of {all}{loops}", file.display())];
    if plan.trapped() > 0 {
        lines.push(format!("{:>7} entered through a trap", plan.trapped()));
    }
    let mut reasons = BTreeMap::<Decision, Vec<&str>>::new();
    for candidate in plan.candidates.iter().filter(|candidate| !candidate.decision.is_taken()) {
        reasons.entry(candidate.decision).or_default().push(&candidate.name);
    }
    for (reason, names) in reasons {
        let was_chosen = matches!(reason, Decision::Unsafe(_) | Decision::Overlapping);
        if verbosity >= 1 || was_chosen {
            lines.push(format!("{:>7} left out: {reason}", names.len()));
        }
        if verbosity >= 2 && was_chosen {
            lines.extend(names.iter().map(|name| format!("        {name}")));
        }
    }
    harmless(lines)
}
