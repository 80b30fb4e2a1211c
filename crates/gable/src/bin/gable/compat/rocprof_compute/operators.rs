//! Listing a profile's operators, and choosing its launches by them.

use std::cmp::Reverse;
use std::path::Path;

use clap::{Args, ValueEnum};
use gable::Ranges;
use gable::document::ColumnKind::{Name, Number};
use gable::document::{Cell, Document, duration};
use gable::timeline::{Caller, CallerKind};
use wildmatch::WildMatch;

use crate::analyze::input::InputFlags;
use crate::errors::usage_error;

#[derive(Args)]
#[command(next_help_heading = "Operators")]
pub struct OperatorFlags {
    /// List what launched the kernels [default: all three sorts]
    #[arg(long, value_name = "SORT", num_args = 0.., value_delimiter = ',')]
    list_operators: Option<Vec<Sort>>,
    /// The same as --list-operators torch
    #[arg(long)]
    list_torch_operators: bool,
    /// The same as --list-operators triton
    #[arg(long)]
    list_triton_operators: bool,
    /// Take only the launches of operators that match, such as '*relu*' or 'triton:*matmul*'
    #[arg(long, value_name = "[SORT:]PATTERN", num_args = 0.., value_delimiter = ',')]
    operator: Option<Vec<String>>,
    /// The same as --operator torch:PATTERN
    #[arg(long, value_name = "PATTERN", num_args = 0.., value_delimiter = ',')]
    torch_operator: Option<Vec<String>>,
    /// The same as --operator triton:PATTERN
    #[arg(long, value_name = "PATTERN", num_args = 0.., value_delimiter = ',')]
    triton_operator: Option<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Sort {
    Torch,
    Triton,
    User,
}

impl Sort {
    fn of(caller: &Caller) -> Self {
        match caller.kind {
            CallerKind::Operator => Self::Torch,
            CallerKind::Triton => Self::Triton,
            CallerKind::Range => Self::User,
        }
    }
}

fn callers(input: &InputFlags, path: Option<&Path>) -> anyhow::Result<Vec<Caller>> {
    let path =
        path.ok_or_else(|| usage_error("operators are those of one workload; name it with -p"))?;
    input.open(path)?.timeline()?.callers()
}

const NONE: &str = "the profile has no such operators; record it with --torch-trace";

impl OperatorFlags {
    /// The listing that was asked for, if any.
    pub fn listing(
        &self,
        input: &InputFlags,
        path: Option<&Path>,
    ) -> anyhow::Result<Option<Document>> {
        let mut sorts = self.list_operators.clone().unwrap_or_default();
        sorts.extend(self.list_torch_operators.then_some(Sort::Torch));
        sorts.extend(self.list_triton_operators.then_some(Sort::Triton));
        if sorts.is_empty() && self.list_operators.is_none() {
            return Ok(None);
        }
        let mut callers = callers(input, path)?;
        callers.retain(|caller| sorts.is_empty() || sorts.contains(&Sort::of(caller)));
        anyhow::ensure!(!callers.is_empty(), NONE);
        callers.sort_by_key(|caller| Reverse(caller.gpu_ns));
        let row = |Caller { path, launches, gpu_ns, .. }: &Caller| {
            let time = |ns: f64| Cell::number(ns, duration(ns));
            let count = *launches as f64;
            vec![
                Cell::text(path.join("/")),
                Cell::number(count, count.to_string()),
                time(*gpu_ns as f64),
                time(*gpu_ns as f64 / count),
            ]
        };
        let numbers = ["Dispatches", "Total", "Mean"].map(|title| Number.titled(title));
        let mut document = Document::default();
        document.table(
            Vec::from_iter([Name.titled("Operator")].into_iter().chain(numbers)),
            callers.iter().map(row),
        );
        Ok(Some(document))
    }

    /// A pattern without a sort has that of the one before it.
    fn patterns(&self) -> Vec<(Option<Sort>, WildMatch)> {
        let lists = [
            (None, &self.operator),
            (Some(Sort::Torch), &self.torch_operator),
            (Some(Sort::Triton), &self.triton_operator),
        ];
        let mut patterns = Vec::new();
        for (mut sort, list) in lists {
            let Some(list) = list else { continue };
            for text in list.iter().map(String::as_str).chain(list.is_empty().then_some("*")) {
                let named = text.split_once(':').and_then(|(name, rest)| {
                    Some((
                        Sort::from_str(name, false).ok().filter(|_| !rest.starts_with(':'))?,
                        rest,
                    ))
                });
                sort = named.map(|(sort, _)| sort).or(sort);
                let text = named.map_or(text, |(_, rest)| rest);
                // The timeline has the operators that those functions call.
                let text = text.replace("torch.nn.functional.", "aten::");
                patterns.push((sort, WildMatch::new(if text == "all" { "*" } else { &text })));
            }
        }
        patterns
    }

    /// Narrows the dispatches of `input` to those of the chosen operators.
    pub fn choose(&self, input: &mut InputFlags, path: Option<&Path>) -> anyhow::Result<()> {
        let patterns = self.patterns();
        if patterns.is_empty() {
            return Ok(());
        }
        let callers = callers(input, path)?;
        anyhow::ensure!(!callers.is_empty(), NONE);
        let is_chosen = |caller: &&Caller| {
            let paths = (1..=caller.path.len()).map(|length| caller.path[..length].join("/"));
            let texts = Vec::from_iter(paths.chain(caller.path.iter().cloned()));
            let own =
                patterns.iter().filter(|(sort, _)| sort.is_none_or(|it| it == Sort::of(caller)));
            own.into_iter().any(|(_, pattern)| texts.iter().any(|text| pattern.matches(text)))
        };
        let given: Ranges = input.dispatches.iter().cloned().collect();
        let is_given =
            |id: &u64| given.is_empty() || given.0.iter().any(|range| range.contains(id));
        let ids = callers.iter().filter(is_chosen).flat_map(|caller| &caller.dispatches);
        let mut ids = Vec::from_iter(ids.copied().filter(is_given));
        ids.sort_unstable();
        anyhow::ensure!(
            !ids.is_empty(),
            "no counted launch is of such an operator; --list-operators shows those that there are"
        );
        let runs = ids
            .chunk_by(|before, after| after - before <= 1)
            .map(|run| run[0]..=run[run.len() - 1]);
        input.dispatches = vec![Ranges(runs.collect())];
        Ok(())
    }
}
