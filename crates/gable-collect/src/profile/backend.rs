//! What the driver of passes needs from a vendor.

use std::io;
use std::path::Path;

use gable_formats::manifest::Manifest;
use gable_model::code::SampledCode;
use gable_model::{Device, Warning};

use super::error::ProfileError;
use super::request::{Counters, Plan};
use super::run::Run;
use crate::launch::Outcome;
use crate::session::{Console, Ended, Hooks, Observers, Session, Startup};

/// Samples of each thread in a second, in the run for times. More would slow the launches.
const SAMPLING_HZ: f64 = 200.0;
/// A thread that the timer has stopped launches nothing, and in a sandbox a stop can last a millisecond.
const TIMER_SHARE: f64 = 0.01;

/// Whether the kernel of this name is selected.
pub(crate) type NameTest<'a> = &'a (dyn Fn(&str) -> bool + Sync);

/// Where the vendors' tools differ in what they give.
#[derive(Clone, Copy)]
pub(crate) struct Capabilities {
    /// What counts.
    pub tool: &'static str,
    /// What brings a newer one.
    pub toolkit: &'static str,
    /// Whether launches have accumulation and scalar registers.
    pub has_more_registers: bool,
    /// Whether a launch keeps the counters of a partner in another shape.
    pub pairs_other_shapes: bool,
    /// Whether a multiplexed run also times the launches that it counts.
    pub times_while_counting: bool,
}

/// A GPU of the machine.
#[derive(Clone)]
pub(crate) struct NumberedGpu {
    pub number: u32,
    pub device: Device,
}

/// The passes for a GPU, and what they lack.
pub(crate) struct Planned {
    pub plan: Plan,
    /// The counter whose value tells whether a launch needs [`Plan::matrix_passes`].
    pub matrix_activity: Option<String>,
    pub caveats: Vec<String>,
}

/// A run that has ended.
pub(crate) struct Finished {
    pub run: Run,
    pub outcome: Outcome,
    /// The end of what it printed unseen, if that may tell why it went wrong.
    pub failed_output: Option<String>,
}

/// A file that the vendor's own tools expect beside the table of counters, with the same rows.
pub(crate) struct SideTable {
    pub file: String,
    /// The place of a counter in the table, and what this file calls it.
    pub counter: Option<(usize, &'static str)>,
}

/// Runs a program under one vendor's tools. The driver calls [`Self::plan`] before it counts.
pub(crate) trait CounterBackend {
    fn capabilities(&self) -> Capabilities;

    /// Facts about the machine, for the manifest.
    fn details(&self) -> Vec<(String, String)>;

    /// The GPUs of the machine, with those that only a run has shown.
    fn gpus(&self) -> Vec<NumberedGpu>;

    /// The one that the program will probably use.
    fn likely_gpu(&self) -> Result<NumberedGpu, ProfileError>;

    /// Why a program that succeeded may have launched no kernel.
    fn why_no_kernel(&self) -> &'static str;

    /// Packs counters into the passes of reruns or, if the request says so, of one run.
    fn plan(&mut self, gpu: &NumberedGpu, counters: &Counters) -> Result<Planned, ProfileError>;

    /// The table's columns for the counters of a pass. A counter may have one for each channel.
    fn columns(&self, counters: &[String]) -> Vec<String> {
        counters.to_vec()
    }

    /// What the run for times records besides the GPU's work.
    fn hooks(&self) -> Hooks;

    /// Runs the program with no counters on, and records its timeline.
    fn time(&mut self, session: &Session, console: Console) -> Result<Finished, ProfileError>;

    /// Reads that run again, from the timeline that was kept.
    fn read_timed(&mut self, timeline: &Path, root_pid: u32) -> Result<Run, ProfileError>;

    /// Reruns the program, and counts one pass for at least the `wanted` launches of `timed`.
    fn count(
        &mut self,
        timed: &Run,
        wanted: &[bool],
        counters: &[String],
    ) -> Result<Finished, ProfileError>;

    /// Like [`Self::time`], with launches taking the passes in turn. `names` narrows the kernels.
    fn multiplex(
        &mut self,
        session: &Session,
        console: Console,
        planned: &Planned,
        names: Option<NameTest<'_>>,
    ) -> Result<Finished, ProfileError>;

    /// Gives the code of the kernels of `timed`, with its samples. For a profile of passes that takes
    /// further runs; the one run has them already. The profile's directory holds its timeline by then.
    fn code(&mut self, timed: &Run) -> Result<(SampledCode, Vec<Warning>), ProfileError>;

    /// How many runs that takes at most, in a profile of passes.
    fn code_runs(&self) -> usize;

    /// Adds the files that describe the machine to the vendor's own tools.
    fn describe(&self, _directory: &Path, _manifest: &Manifest, _gpu: u32) -> io::Result<()> {
        Ok(())
    }

    /// Those for a table with these counters.
    fn side_tables(&self, _columns: &[String]) -> Vec<SideTable> {
        Vec::new()
    }
}

/// Runs the program for the timeline that a profile keeps, which has its call stacks too.
pub(crate) fn record_timeline(
    session: &Session,
    startup: Startup<'_>,
) -> Result<Ended, ProfileError> {
    Ok(session.run(startup, Observers { sampling: Some(&stack_sampling()), watch: None })?)
}

/// How those stacks are sampled.
pub(crate) fn stack_sampling() -> crate::sampling::Settings {
    crate::sampling::Settings {
        frequency: SAMPLING_HZ,
        timer_share: TIMER_SHARE,
        python_waits: true,
        ..Default::default()
    }
}
