//! The warnings of many processes, without a thousand that are alike.

use foldhash::{HashMap, HashSet};
use gable_model::timeline::Identity;
use gable_model::{Likeness, Warning, WarningCode};

/// How many processes have a warning of their own about one thing.
const SHOWN: usize = 4;

/// How many subjects of one code are told apart.
const SUBJECTS: usize = 8;

#[derive(Default)]
pub(crate) struct WarningSum {
    kept: Vec<Warning>,
    seen: HashSet<String>,
    alike: HashMap<Likeness, Alike>,
    subjects: HashMap<WarningCode, usize>,
}

#[derive(Default)]
struct Alike {
    count: usize,
    /// The place of the last that was kept.
    place: usize,
}

impl WarningSum {
    pub fn add(&mut self, process: &Identity, warnings: Vec<Warning>) {
        let title = process.title() + ": ";
        for warning in warnings {
            if !self.seen.insert(warning.message.clone()) {
                continue;
            }
            if warning.message.starts_with(&title) {
                let alike = self.alike_to(&warning, &title);
                alike.count += 1;
                if alike.count > SHOWN {
                    continue;
                }
                self.alike_to(&warning, &title).place = self.kept.len();
            }
            self.kept.push(warning);
        }
    }

    fn alike_to(&mut self, warning: &Warning, owner: &str) -> &mut Alike {
        let mut likeness = warning.likeness(owner);
        if warning.code != WarningCode::Other && !self.alike.contains_key(&likeness) {
            let subjects = self.subjects.entry(warning.code).or_default();
            *subjects += 1;
            if *subjects > SUBJECTS {
                likeness = warning.clone().about("").likeness(owner);
            }
        }
        self.alike.entry(likeness).or_default()
    }

    pub fn finish(mut self) -> Vec<Warning> {
        for Alike { count, place } in self.alike.into_values().filter(|it| it.count > SHOWN) {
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
    fn digits_do_not_make_warnings_alike_and_one_code_is_bounded() {
        let mut sum = WarningSum::default();
        for rank in 0..100 {
            let process = Identity { rank: Some(rank), ..Identity::default() };
            let name = format!("layer{rank}");
            let warning = Warning::of(WarningCode::UnclosedRegion, &name).about(name);
            sum.add(&process, vec![warning.prefixed(&(process.title() + ": "))]);
        }
        let kept = sum.finish();
        assert_eq!(kept.len(), SUBJECTS + SHOWN);
        assert!(kept[kept.len() - 1].message.ends_with("layer11 (and 88 more like this)"));
    }

    #[test]
    fn the_rank_that_differs_is_not_lost_among_the_others() {
        let mut sum = WarningSum::default();
        for rank in 0..100 {
            let process = Identity { rank: Some(rank), pid: 7, ..Identity::default() };
            let place = if rank == 61 { "solve" } else { "MPI_Barrier" };
            let own = format!("{}: {} ms in {place}", process.title(), rank + 5);
            let own = Warning::of(WarningCode::UnclosedRegion, own).about(place);
            sum.add(&process, vec![own, Warning::new(WarningKind::Repaired, "common")]);
        }
        let messages: Vec<_> = sum.finish().into_iter().map(|warning| warning.message).collect();
        let last = [
            "rank 3: process 7: 8 ms in MPI_Barrier (and 95 more like this)",
            "rank 61: process 7: 66 ms in solve",
        ];
        assert_eq!(messages[4..], last);
    }
}
