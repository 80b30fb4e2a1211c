//! Which dispatches an analysis is about.

use std::collections::HashSet;

use std::sync::Arc;

use gable_model::{Dispatch, KernelPattern, Ranges, Workload};

use super::AnalysisError;
use super::kernels::{self, RankedKernel};
use crate::engine::{self, Graph, Grouping, Request, Role};

/// Which dispatches an analysis is about. An empty list allows all.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Kernels, ranked after the other two filters.
    pub kernels: Vec<KernelChoice>,
    /// Dispatch ids.
    pub dispatches: Ranges,
    /// Device ids.
    pub gpus: Vec<u64>,
}

/// One way to name kernels.
#[derive(Clone, Debug)]
pub enum KernelChoice {
    /// By place in order of total time, from 0.
    Rank(usize),
    /// Those whose name holds this text or, if it is a regular expression, matches it.
    Pattern(KernelPattern),
    /// Those that have exactly these names.
    Names(HashSet<Arc<str>>),
}

impl KernelChoice {
    /// A number is a rank, and anything else a pattern.
    pub fn parse(text: &str) -> Self {
        text.parse().map_or_else(|_| Self::Pattern(KernelPattern::new(text)), Self::Rank)
    }

    /// Whether it chooses the kernel of this name and rank.
    pub fn matches(&self, name: &str, rank: usize) -> bool {
        match self {
            Self::Names(names) => names.contains(name),
            Self::Rank(wanted) => *wanted == rank,
            Self::Pattern(pattern) => pattern.matches(name),
        }
    }
}

/// A filter whose kernels have been looked up.
pub(super) struct Selector<'a> {
    filter: &'a Filter,
    names: Option<HashSet<Arc<str>>>,
}

impl Selector<'_> {
    pub fn selects(&self, kernel: &str) -> bool {
        self.names.as_ref().is_none_or(|names| names.contains(kernel))
    }

    pub fn role(&self, dispatch: &Dispatch) -> Role {
        if !self.filter.lists(dispatch.gpu, dispatch.id) {
            Role::Ignored
        } else if self.selects(&dispatch.kernel) {
            Role::Selected
        } else {
            Role::Listed
        }
    }
}

impl Filter {
    /// Whether a dispatch passes the filters that come before the ranking of kernels.
    pub(super) fn lists(&self, gpu: u64, id: u64) -> bool {
        (self.gpus.is_empty() || self.gpus.contains(&gpu)) && self.dispatches.allows(id)
    }

    /// Choosing kernels takes a pass over the names and times.
    pub(super) fn resolve(&self, workload: &Workload) -> Result<Selector<'_>, AnalysisError> {
        let mut selector = Selector { filter: self, names: None };
        if !self.kernels.is_empty() {
            let request = Request {
                pooled: &[],
                grouped: &[],
                grouping: Grouping::Kernel,
                role: &|dispatch| selector.role(dispatch),
            };
            let seen = engine::scan(&Graph::default(), &*workload.source, &request)
                .map_err(AnalysisError::Scan)?
                .seen;
            let ranked = kernels::rank(&seen);
            self.check_matches(seen.iter().map(|seen| &seen.dispatch), &ranked)?;
            let chosen = ranked.iter().zip(0..).filter(|(kernel, rank)| {
                self.kernels.iter().any(|choice| choice.matches(&kernel.name, *rank))
            });
            selector.names = Some(chosen.map(|(kernel, _)| Arc::clone(&kernel.name)).collect());
        }
        Ok(selector)
    }

    /// Refuses any part of the filter that chose nothing, since that is a slip more often than not.
    pub(super) fn check_matches<'a>(
        &self,
        seen: impl Iterator<Item = &'a Dispatch> + Clone,
        ranked: &[RankedKernel],
    ) -> Result<(), AnalysisError> {
        let refuse = |what: String| {
            Err(AnalysisError::NoMatch(format!(
                "{what}; `--list-stats` lists the kernels and dispatches"
            )))
        };
        let within = if self.gpus.is_empty() || self.dispatches.is_empty() {
            ""
        } else {
            " among those chosen"
        };
        if let Some(gpu) =
            self.gpus.iter().find(|gpu| !seen.clone().any(|dispatch| dispatch.gpu == **gpu))
        {
            return refuse(format!("no dispatch{within} ran on GPU {gpu}"));
        }
        if let Some(range) = self
            .dispatches
            .0
            .iter()
            .find(|range| !seen.clone().any(|dispatch| range.contains(&dispatch.id)))
        {
            return refuse(match (range.start(), range.end()) {
                (first, last) if first == last => format!("no dispatch{within} has the id {first}"),
                (first, &u64::MAX) => format!("no dispatch{within} has an id from {first} on"),
                (first, last) => format!("no dispatch{within} has an id from {first} to {last}"),
            });
        }
        if seen.clone().next().is_none() {
            return Err(AnalysisError::NoMatch(
                "the recording holds no dispatch that could be read".to_owned(),
            ));
        }
        match self.kernels.iter().find(|choice| {
            !ranked.iter().zip(0..).any(|(kernel, rank)| choice.matches(&kernel.name, rank))
        }) {
            Some(KernelChoice::Rank(rank)) => refuse(format!(
                "there is no kernel {rank}: they are numbered from 0 to {}",
                ranked.len() - 1
            )),
            Some(KernelChoice::Pattern(pattern)) => {
                let text = pattern.to_string();
                refuse(format!("no kernel's name holds or matches {text:?}"))
            }
            Some(KernelChoice::Names(_)) | None => Ok(()),
        }
    }
}
