//! What every backend is given, what it tells on the way, and what it gives back.

use std::path::Path;
use std::{fmt, io};

use gable_model::code::{FileText, SampledCode};
use gable_model::timeline::MpiTime;

use super::error::{Cause, TimelineOnly};
use super::request::{Counters, Request};
use crate::launch::{Outcome, Program};
use crate::trace::Attachment;

/// Gives the counters to collect on an architecture.
pub type CounterSource<'a> = &'a dyn Fn(&str) -> Result<Counters, Cause>;

/// What to profile, and where to put it.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    /// What to run.
    pub program: &'a Program,
    /// The process that runs it already, if any. Only the backend for NVIDIA GPUs takes one.
    pub attachment: Option<&'a Attachment>,
    /// It exists. If it holds a profile, that is to be replaced once there is a new one or, if
    /// the request says so, resumed.
    pub directory: &'a Path,
    /// How to profile it.
    pub request: &'a Request,
    /// What to count.
    pub counters: CounterSource<'a>,
    /// Takes the news.
    pub progress: &'a dyn Fn(Step<'_>),
}

impl Job<'_> {
    /// Adds the kernels' lines and instructions to the profile, and says so if sources go with them.
    pub fn save_code(&self, code: &SampledCode) -> io::Result<()> {
        if code.kernels.is_empty() {
            return Ok(());
        }
        let kept = code.files.values().filter(|text| matches!(text, FileText::Kept(_))).count();
        gable_formats::code::write(code, self.directory)?;
        (kept > 0 && gable_wire::job::rank_among_peers().is_none_or(|rank| rank == 0))
            .then(|| (self.progress)(Step::KeptSources(kept)));
        Ok(())
    }
}

/// What came of a job.
pub enum Collected {
    /// The directory holds a profile, perhaps with passes missing.
    Workload {
        /// How the last run of the program ended.
        outcome: Outcome,
        /// A GPU that the kernels ran on.
        gpu: u32,
        /// Its time as a rank.
        mpi: Option<MpiTime>,
    },
    /// The program's one run gave no kernel, and it is for the caller to keep the rest.
    TimelineOnly(Box<TimelineOnly>),
    /// The program failed before its first kernel, and nothing is kept.
    ProgramFailed(Outcome, Cause),
    /// The program succeeded without using a GPU, and may run again.
    NoGpuWork(Cause),
}

/// News for the user. Each but [`Step::FailedOutput`] displays as one line.
#[derive(Clone, Copy, Debug)]
pub enum Step<'a> {
    /// The run for times, which is pass 1, is about to start.
    Times,
    /// A later pass is about to start.
    Pass {
        /// Which.
        number: usize,
        /// How many are planned so far.
        of: usize,
        /// How many counters it takes.
        counters: usize,
    },
    /// The one run for this many passes is about to start.
    Multiplexing(usize),
    /// This many passes are kept from before.
    Resuming(usize),
    /// There is nothing left to resume.
    AlreadyComplete,
    /// The profile holds the text of this many source files.
    KeptSources(usize),
    /// News that only one kind of device has.
    Note(&'a str),
    /// A rerun failed, and this is the end of its output.
    FailedOutput(&'a str),
}

impl fmt::Display for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Times => f.write_str("pass 1: kernel times"),
            Self::Pass { number, of, counters: 1 } => write!(f, "pass {number} of {of}: 1 counter"),
            Self::Pass { number, of, counters } => {
                write!(f, "pass {number} of {of}: {counters} counters")
            }
            Self::Multiplexing(0) => f.write_str("one run: kernel times"),
            Self::Multiplexing(1) => f.write_str("one run: kernel times and 1 pass, in turn"),
            Self::Multiplexing(passes) => {
                write!(f, "one run: kernel times and {passes} passes, in turn")
            }
            Self::Resuming(passes) => write!(f, "resuming, with {passes} of the passes done"),
            Self::AlreadyComplete => f.write_str("the profile is complete, so nothing is run"),
            Self::KeptSources(count) => write!(
                f,
                "the recording holds the text of {count} source file{}; --no-source leaves that out",
                if count == 1 { "" } else { "s" }
            ),
            Self::Note(text) | Self::FailedOutput(text) => f.write_str(text),
        }
    }
}
