//! A filter that is given once applies to every run; given once for each, it pairs with them.

use clap::{ArgMatches, Args, Command, FromArgMatches};

use crate::analyze::input::InputFlags;
use crate::usage_error;

/// How many values each `-k`, `-d` and `--gpu-id` had, which the parsed lists no longer tell.
/// It must be parsed before they are, since that takes their values away.
#[derive(Clone, Default)]
pub struct Repeats([Vec<usize>; 3]);

impl FromArgMatches for Repeats {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(["kernels", "dispatches", "gpus"].map(|id| {
            matches.get_raw_occurrences(id).into_iter().flatten().map(Iterator::count).collect()
        })))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl Args for Repeats {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}

impl Repeats {
    /// Whether each run has a `-k` of its own.
    pub fn pairs_kernels(&self) -> bool {
        self.0[0].len() > 1
    }
}

/// The flags as they apply to one of several runs.
pub fn of_run(input: &InputFlags, run: usize, runs: usize) -> anyhow::Result<InputFlags> {
    fn keep<T: Clone>(values: &mut Vec<T>, lengths: &[usize], run: usize) {
        if lengths.len() > 1 {
            *values = values[lengths[..run].iter().sum()..][..lengths[run]].to_vec();
        }
    }
    for (flag, lengths) in ["-k", "-d", "--gpu-id"].iter().zip(&input.repeats.0) {
        if lengths.len() > 1 && lengths.len() != runs {
            return Err(usage_error(format!(
                "{flag} is given {} times for {runs} runs; give it once for all, or once for each",
                lengths.len()
            )));
        }
    }
    let [kernels, dispatches, gpus] = &input.repeats.0;
    let mut own = input.clone();
    keep(&mut own.kernels, kernels, run);
    keep(&mut own.dispatches, dispatches, run);
    keep(&mut own.gpus, gpus, run);
    Ok(own)
}
