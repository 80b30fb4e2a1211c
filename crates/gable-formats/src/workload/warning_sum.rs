//! The warnings of many ranks, said once.

use gable_model::job::{listed, ranges};
use gable_model::{Likeness, Warning};
use indexmap::IndexMap;

/// The warnings of many ranks. Of those that are alike, the first rank's are kept.
#[derive(Default)]
pub(super) struct WarningSum(IndexMap<Likeness, Alike>);

#[derive(Default)]
struct Alike {
    first: Vec<Warning>,
    ranks: Vec<u32>,
    differ: bool,
}

impl WarningSum {
    /// Ranks must rise.
    pub fn add(&mut self, rank: u32, warnings: Vec<Warning>) {
        for warning in warnings {
            let alike = self.0.entry(warning.likeness("")).or_default();
            if alike.ranks.last() != Some(&rank) {
                alike.ranks.push(rank);
            }
            match alike.ranks.len() {
                1 => alike.first.push(warning),
                _ => alike.differ |= !alike.first.contains(&warning),
            }
        }
    }

    /// One that is the same for `all` ranks names none.
    pub fn finish(self, all: usize) -> Vec<Warning> {
        let warnings = self.0.into_values().flat_map(|Alike { first, ranks, differ }| {
            let prefix = match &ranks[..] {
                [one, others @ ..] if differ => {
                    format!("rank {one}, and likewise {}: ", listed(&ranges(others)))
                }
                _ if ranks.len() == all => String::new(),
                _ => format!("{}: ", listed(&ranges(&ranks))),
            };
            first.into_iter().map(move |warning| warning.prefixed(&prefix))
        });
        warnings.collect()
    }
}
