//! Causal profiling: finding out by experiment what making some code faster would gain.

mod candidates;
mod experimenter;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use gable_binary::BinaryError;
use gable_wire::causal::{BY_TIMER, Board, CAUSAL_SETTING, write_table};
use gable_wire::now_ns;
use gable_wire::records::markers::START_PAUSED;
use gable_wire::records::regions::Subject;

use crate::launch::{Outcome, Program};
use crate::linkage;
use crate::session::{Hooks, Observers, RawDirectory, Session, SessionError, Startup};
use candidates::Candidates;
pub use candidates::{Candidate, Choice, Scope, Unit};
use experimenter::Experimenter;
pub use experimenter::{Experiment, Passes, Schedule};

/// Why there were no experiments.
#[derive(Debug, thiserror::Error)]
pub enum CausalError {
    /// The program did not run.
    #[error(transparent)]
    Session(#[from] SessionError),
    /// A file is no program.
    #[error(transparent)]
    Binary(#[from] BinaryError),
    /// Nothing is in scope.
    #[error(
        "{} has no function or line to experiment on; widen the scopes, or build it with -g and do not strip it",
        .0.display()
    )]
    NoCandidates(PathBuf),
}

impl From<io::Error> for CausalError {
    fn from(error: io::Error) -> Self {
        SessionError::Scratch(error).into()
    }
}

/// What one run has shown.
pub struct Run {
    /// How the program ended.
    pub outcome: Outcome,
    /// When it began.
    pub start_ns: u64,
    /// All that could be chosen, each with how often it was the innermost one of a sample.
    pub candidates: Vec<(Candidate, u64)>,
    /// In their order.
    pub experiments: Vec<Experiment>,
    /// Whether the program passed any progress point.
    pub has_points: bool,
    /// Whether it had more of them than are kept.
    pub has_too_many_points: bool,
}

/// Runs a program once. `target` is the file whose code is chosen from, which it may only launch.
pub fn run(
    program: &Program,
    target: &Path,
    choice: &Choice,
    schedule: &Schedule,
    by_timer: bool,
) -> Result<Run, CausalError> {
    // The runtime follows every wait, and records none.
    let subjects = [Subject::THREADS, Subject::LOCKS, Subject::TEAMS, &[Subject::Mpi]].concat();
    let backend = if by_timer { BY_TIMER } else { "" };
    let more = vec![(CAUSAL_SETTING, backend.into()), (START_PAUSED, String::new())];
    let hooks = Hooks { subjects, more, ..Hooks::default() };
    let session = Session::new(RawDirectory::temporary()?, hooks)?;
    session.recording().set_suspended(true);
    let directory = session.recording().directory();

    let mut files = vec![target.to_owned()];
    if !choice.binaries.only.is_empty() {
        files.extend(linkage::libraries(target).unwrap_or_default());
    }
    let mut candidates = Candidates::default();
    for file in files {
        let role = if file == target { "%MAIN%" } else { "" };
        if choice.binaries.holds(&[&file.to_string_lossy(), role]) {
            write_table(directory, &file, &candidates.add(&file, choice)?)?;
        }
    }
    if candidates.all.is_empty() {
        return Err(CausalError::NoCandidates(target.to_owned()));
    }

    let board = Board::create(directory, candidates.all.len())?;
    let mut experimenter = Experimenter::new(&board, schedule, candidates.all.len());
    let mut watch = |elapsed| experimenter.step(elapsed);
    let start_ns = now_ns();
    let observers = Observers { sampling: None, watch: Some(&mut watch) };
    let outcome = session.run(Startup::new(program), observers)?.outcome;
    let name = target.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let samples = (0..).map(|number| board.samples(number).map_or(0, |it| it.load(Relaxed)));
    Ok(Run {
        outcome,
        start_ns,
        candidates: candidates.all.into_iter().zip(samples).collect(),
        experiments: experimenter.finish(name, outcome.elapsed),
        has_points: board.points().next().is_some(),
        has_too_many_points: board.overflow().load(Relaxed) != 0,
    })
}
