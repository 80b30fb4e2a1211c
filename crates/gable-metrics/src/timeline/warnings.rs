//! The warnings of many processes, without a thousand that differ only in their numbers.

use foldhash::{HashMap, HashSet};
use gable_model::Warning;
use gable_model::timeline::Identity;

/// How many processes have a warning of their own about one thing.
const SHOWN: usize = 4;

#[derive(Default)]
pub(crate) struct WarningSum {
    kept: Vec<Warning>,
    seen: HashSet<String>,
    /// By their words: how many there were, and the place of the last that was kept.
    alike: HashMap<String, (usize, usize)>,
}

impl WarningSum {
    pub fn add(&mut self, process: &Identity, warnings: Vec<Warning>) {
        let title = process.title() + ": ";
        for warning in warnings.into_iter().filter(|at| self.seen.insert(at.message.clone())) {
            if let Some(text) = warning.message.strip_prefix(&title) {
                let words = text.replace(|c: char| c.is_ascii_digit(), "");
                let (count, place) = self.alike.entry(words).or_default();
                *count += 1;
                if *count > SHOWN {
                    continue;
                }
                *place = self.kept.len();
            }
            self.kept.push(warning);
        }
    }

    pub fn finish(mut self) -> Vec<Warning> {
        for (count, place) in self.alike.into_values().filter(|(count, _)| *count > SHOWN) {
            self.kept[place].message += &format!(" (and {} more like this)", count - SHOWN);
        }
        self.kept
    }
}

#[cfg(test)]
mod tests {
    use gable_model::WarningKind;

    use super::*;

    #[test]
    fn the_rank_that_differs_is_not_lost_among_the_others() {
        let mut sum = WarningSum::default();
        for rank in 0..100 {
            let process = Identity { rank: Some(rank), pid: 7, ..Identity::default() };
            let place = if rank == 61 { "solve" } else { "MPI_Barrier" };
            let own = format!("{}: {} ms in {place}", process.title(), rank + 5);
            let warnings = [own, "common".into()].map(|at| Warning::new(WarningKind::Repaired, at));
            sum.add(&process, warnings.into());
        }
        let messages: Vec<_> = sum.finish().into_iter().map(|warning| warning.message).collect();
        let last = [
            "rank 3: process 7: 8 ms in MPI_Barrier (and 95 more like this)",
            "rank 61: process 7: 66 ms in solve",
        ];
        assert_eq!(messages[4..], last);
    }
}
