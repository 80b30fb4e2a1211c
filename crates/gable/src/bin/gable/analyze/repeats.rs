//! A filter that is given once applies to every run; given once for each, it pairs with them.

use clap::{ArgMatches, Args, Command, FromArgMatches};

use crate::errors::usage_error;

/// How many values each `-k`, `-d` and `--gpu-id` had, which the parsed lists no longer tell.
/// It must be parsed before they are, since that takes their values away.
#[derive(Clone, Default)]
pub struct Repeats {
    pub kernels: Vec<usize>,
    pub dispatches: Vec<usize>,
    pub gpus: Vec<usize>,
}

impl FromArgMatches for Repeats {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let lengths = |id| {
            matches.get_raw_occurrences(id).into_iter().flatten().map(Iterator::count).collect()
        };
        Ok(Self {
            kernels: lengths("kernels"),
            dispatches: lengths("dispatches"),
            gpus: lengths("gpus"),
        })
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
        self.kernels.len() > 1
    }
}

/// The `values` of a flag that apply to one of several runs, given how many each use of it had.
pub fn of_run<'a, T>(
    flag: &str,
    values: &'a [T],
    lengths: &[usize],
    run: usize,
    runs: usize,
) -> anyhow::Result<&'a [T]> {
    match lengths.len() {
        0 | 1 => Ok(values),
        uses if uses == runs => Ok(&values[lengths[..run].iter().sum()..][..lengths[run]]),
        uses => Err(usage_error(format!(
            "{flag} is given {uses} times for {runs} runs; give it once for all, or once for each"
        ))),
    }
}
