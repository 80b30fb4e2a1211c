//! Which launches of a program are profiled. The choice is made once, from the run for times.

use std::cmp::Reverse;
use std::collections::HashMap;

use gable_model::LaunchFilter;

/// How many of a program's kernels are named when none matches.
const EXAMPLES: usize = 5;

/// Counters for the costliest kernels alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Top {
    /// How many kernels, by the total time of their selected launches.
    pub kernels: usize,
    /// How many launches of each, in each process: the first ones. `None` is all of them in one
    /// run, and a few in reruns, where each one costs time.
    pub launches: Option<usize>,
}

/// A launch is selected if it passes every test that is given. The default selects all.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// The tests of its kernel, its numbers and its GPU.
    pub filter: LaunchFilter,
    /// It was made while an NVTX or ROCTx range of exactly this name was open.
    pub marker: Option<String>,

    /// Narrows what the tests above select. The other launches keep their times.
    pub top: Option<Top>,
}

/// A launch in the run for times.
#[derive(Clone, Copy, Debug)]
pub struct TimedLaunch<'a> {
    /// Any number that tells its process from the others.
    pub process: usize,
    /// Demangled.
    pub kernel: &'a str,
    /// The GPU's number.
    pub gpu: u32,
    /// 0 if it is not known.
    pub duration_ns: u64,
    /// Whether [`Selection::marker`] was open. Not read if there is none.
    pub in_marker: bool,
}

/// What the workload holds of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    /// Nothing.
    Skip,
    /// Its shape and time.
    Time,
    /// Its counters too.
    Count,
}

/// The selection leaves no launch. The text names the test that did it, and what there is to choose.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoMatch(String);

impl Selection {
    /// A choice for each of `launches`, which are in the order that each process made them.
    pub fn choose<'a>(&self, launches: &[TimedLaunch<'a>]) -> Result<Vec<Choice>, NoMatch> {
        let mut dispatches = HashMap::new();
        let mut iterations = HashMap::new();
        let mut matches = HashMap::new();
        let mut passed = [false; 5];
        let choose = |launch: &TimedLaunch<'a>| {
            let dispatch: &mut u64 = dispatches.entry(launch.process).or_default();
            let iteration: &mut u64 =
                iterations.entry((launch.process, launch.kernel)).or_default();
            let tests = [
                *matches.entry(launch.kernel).or_insert_with(|| self.filter.names(launch.kernel)),
                self.filter.dispatches.allows(*dispatch),
                self.filter.iterations.allows(*iteration + 1),
                self.marker.is_none() || launch.in_marker,
                self.filter.gpus.allows(launch.gpu.into()),
            ];
            *dispatch += 1;
            *iteration += 1;
            passed.iter_mut().zip(tests).for_each(|(ever, now)| *ever |= now);
            if tests.contains(&false) { Choice::Skip } else { Choice::Count }
        };
        let mut choices: Vec<_> = launches.iter().map(choose).collect();
        if !launches.is_empty() && !choices.contains(&Choice::Count) {
            let most = [dispatches.into_values().max(), iterations.into_values().max()];
            return Err(self.no_match(launches, passed, most.map(Option::unwrap_or_default)));
        }
        if let Some(top) = self.top {
            top.narrow(launches, &mut choices);
        }
        Ok(choices)
    }

    /// The one GPU that launches must run on, if one is named.
    pub fn gpu(&self) -> Option<u32> {
        self.filter.gpus.0.first().and_then(|gpus| (*gpus.start()).try_into().ok())
    }

    fn no_match(&self, launches: &[TimedLaunch<'_>], passed: [bool; 5], most: [u64; 2]) -> NoMatch {
        let [dispatches, iterations] = most;
        NoMatch(match passed {
            [false, ..] => {
                let kernels = by_time(launches.iter());
                let named = kernels.iter().take(EXAMPLES).map(|name| format!("\n  {name:?}"));
                let count = kernels.len();
                let named = named.collect::<String>();
                format!("--kernel matches none of the program's {count} kernels, such as:{named}")
            }
            [_, false, ..] => format!(
                "--dispatch matches no launch: the program's are numbered from 0 to {}",
                dispatches - 1
            ),
            [_, _, false, ..] => format!(
                "the range of iterations matches no launch: no kernel has more than {iterations}, \
                 numbered from 1"
            ),
            [.., false, _] => format!(
                "--range matches no launch: no kernel was launched inside a range named {:?}",
                self.marker.as_deref().unwrap_or_default()
            ),
            [.., false] => format!(
                "--device matches no launch: the program used other GPUs, such as {}",
                launches[0].gpu
            ),
            _ => "each filter matches some launches, but no launch matches them all".into(),
        })
    }
}

impl Top {
    fn narrow(self, launches: &[TimedLaunch<'_>], choices: &mut [Choice]) {
        let selected =
            launches.iter().zip(&*choices).filter(|(_, choice)| **choice != Choice::Skip);
        let mut kernels = by_time(selected.map(|(launch, _)| launch));
        kernels.truncate(self.kernels);
        let mut counted = HashMap::new();
        for (launch, choice) in launches.iter().zip(choices) {
            if *choice == Choice::Count {
                let count: &mut usize = counted.entry((launch.process, launch.kernel)).or_default();
                *count += 1;
                if self.launches.is_some_and(|most| *count > most)
                    || !kernels.contains(&launch.kernel)
                {
                    *choice = Choice::Time;
                }
            }
        }
    }
}

/// The kernels, longest total first.
fn by_time<'a: 'b, 'b>(launches: impl Iterator<Item = &'b TimedLaunch<'a>>) -> Vec<&'a str> {
    let mut totals: HashMap<&str, u128> = HashMap::new();
    for launch in launches {
        *totals.entry(launch.kernel).or_default() += u128::from(launch.duration_ns);
    }
    let mut totals = Vec::from_iter(totals);
    totals.sort_unstable_by_key(|&(kernel, total)| (Reverse(total), kernel));
    totals.into_iter().map(|(kernel, _)| kernel).collect()
}

#[cfg(test)]
mod tests {
    use gable_model::{KernelPattern, Ranges};

    use super::*;

    /// One letter for each launch: `-` is skipped, `t` timed and `c` counted.
    fn chosen(selection: Selection) -> String {
        let launch = |(process, kernel, duration_ns)| TimedLaunch {
            process,
            kernel,
            gpu: process as u32,
            duration_ns,
            in_marker: duration_ns == 9,
        };
        let launches = [(0, "a(int)", 2), (0, "b", 9), (0, "a(int)", 8), (0, "c", 1), (1, "b", 2)];
        match selection.choose(&launches.map(launch)) {
            Ok(choices) => choices.iter().map(|&choice| ['-', 't', 'c'][choice as usize]).collect(),
            Err(error) => error.to_string(),
        }
    }

    fn only(change: impl FnOnce(&mut LaunchFilter)) -> Selection {
        let mut selection = Selection::default();
        change(&mut selection.filter);
        selection
    }

    #[test]
    fn each_filter_selects_its_launches() {
        let all = Selection::default;
        let kernels = vec![KernelPattern::text("a(int) [clone .kd]")];
        let top = Some(Top { kernels: 2, launches: Some(1) });
        assert_eq!(chosen(all()), "ccccc");
        assert_eq!(chosen(only(|it| it.kernels = kernels)), "c-c--");
        assert_eq!(chosen(only(|it| it.dispatches = Ranges(vec![0..=0, 2..=3]))), "c-ccc");
        assert_eq!(chosen(only(|it| it.iterations = Ranges(vec![2..=9]))), "--c--");
        assert_eq!(chosen(Selection { marker: Some("step".into()), ..all() }), "-c---");
        assert_eq!(chosen(only(|it| it.gpus = Ranges(vec![1..=1]))), "----c");
        assert_eq!(chosen(Selection { top, ..all() }), "ccttc");
        let later = only(|it| it.dispatches = Ranges(vec![2..=3]));
        assert_eq!(chosen(Selection { top, ..later }), "--cc-");
    }

    #[test]
    fn the_filter_that_leaves_nothing_is_named() {
        let mut at_odds = only(|it| it.gpus = Ranges(vec![1..=1]));
        at_odds.filter.iterations = Ranges(vec![2..=2]);
        for (selection, words) in [
            (only(|it| it.kernels = vec![KernelPattern::text("z")]), "3 kernels"),
            (only(|it| it.dispatches = Ranges(vec![4..=9])), "from 0 to 3"),
            (only(|it| it.iterations = Ranges(vec![3..=3])), "more than 2"),
            (only(|it| it.gpus = Ranges(vec![7..=7])), "--device"),
            (at_odds, "them all"),
        ] {
            let message = chosen(selection);
            assert!(message.contains(words), "{message}");
        }
    }
}
