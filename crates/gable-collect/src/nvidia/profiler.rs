//! Runs the program: once for times, which counters would distort, and then once for each pass.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::fd::AsFd;

use std::process::Stdio;

use gable_cupti::{Cupti, LIBRARY_VARIABLE};
use gable_model::WarningKind;
use gable_wire::records::{CHIP_SETTING, PACE_SETTING, PROFILE_SETTING, Pace};
use gable_wire::{RECORDING_VARIABLE, Recording};

use super::plan::{self, TENSOR_ACTIVITY};
use super::run::Run;
use super::{Machine, NvidiaError, Profile, find_cupti};
use crate::launch::{self, Outcome, Program};
use crate::profile::Counters;
use crate::runtime::Runtime;

/// How much of a failed rerun's output is shown.
const OUTPUT_TAIL_BYTES: u64 = 2000;

/// News for the user.
pub enum Step<'a> {
    /// A pass is about to start. The one that takes times is number 1.
    Pass {
        /// Which.
        number: usize,
        /// How many are planned so far.
        of: usize,
        /// What it counts.
        counters: &'a [String],
    },
    /// The kernels turned out to use tensor cores, which adds passes.
    TensorCores,
    /// Processes wanted one GPU's counters at once, so the pass starts again at a slower pace.
    TakingTurns,
    /// A rerun failed, and this is the end of its output.
    FailedOutput(&'a str),
}

/// Profiles one program.
pub struct Profiler<'a> {
    program: &'a Program,
    machine: &'a Machine,
    runtime: Runtime,
    /// For a program that brings none.
    cupti: Cupti,
    /// Standard input and where it began, if it is a file that each run can read again.
    input: Option<(File, u64)>,
    pace: Cell<Pace>,
    progress: &'a dyn Fn(Step<'_>),
}

impl<'a> Profiler<'a> {
    /// Finds all that is needed, without running anything.
    pub fn new(
        program: &'a Program,
        machine: &'a Machine,
        progress: &'a dyn Fn(Step<'_>),
    ) -> Result<Self, NvidiaError> {
        let cupti = find_cupti(machine.cuda_version.0, Some(program.path()))?;
        let input = io::stdin().as_fd().try_clone_to_owned().ok().map(File::from);
        let input = input.filter(|file| file.metadata().is_ok_and(|about| about.is_file()));
        let input = input.and_then(|mut file| file.stream_position().ok().map(|at| (file, at)));
        Ok(Self {
            program,
            machine,
            runtime: Runtime::unpack()?,
            cupti,
            input,
            pace: Cell::new(Pace::Batches),
            progress,
        })
    }

    /// Runs the program, as the user would see it, and takes the time of each kernel.
    pub fn time(&self) -> Result<Profile, NvidiaError> {
        let (run, outcome) = self.run(&self.cupti, &[(PROFILE_SETTING, "")], None)?;
        if run.processes.is_empty() && run.indirect.is_empty() {
            return Err(match (run.failures.first(), outcome.failure(), &run.cupti) {
                (Some(failure), ..) => NvidiaError::NothingRecorded(failure.clone()),
                (_, Some(_), _) => NvidiaError::ProgramFailed(outcome),
                (.., Some(_)) => NvidiaError::NoKernel,
                (.., None) => NvidiaError::NoCuda,
            });
        }
        if run.ended_abruptly {
            self.pace.set(Pace::EachLaunch);
        }
        Profile::new(self.program, self.machine, run, outcome)
    }

    /// Reruns the program until it has given all `counters`. What cannot be had becomes a warning,
    /// and what was collected stays.
    pub fn count(&self, profile: &mut Profile, counters: &Counters) {
        if profile.can_go_on()
            && profile.timed().launches().next().is_some()
            && let Err(error) = self.try_count(profile, counters)
        {
            let kept = if profile.passes() > 1 {
                "some counters are missing"
            } else {
                "only times were recorded"
            };
            profile.warn(WarningKind::MissingData, format!("{kept}: {error}"));
        }
        profile.warn_of_gaps();
    }

    fn try_count(&self, profile: &mut Profile, counters: &Counters) -> Result<(), NvidiaError> {
        // The program's own CUPTI is best, unless it is too old to see this driver's launches.
        let own = profile.timed().cupti.as_deref().map(Cupti::open).transpose()?;
        let own = own.filter(|own| own.cuda_major() >= self.cupti.cuda_major());
        let cupti = own.as_ref().unwrap_or(&self.cupti);
        self.machine.check_can_count(cupti)?;
        let chip = cupti.chip_name(profile.gpu().ordinal)?;
        let plan = plan::for_chip(cupti, &chip, counters)?;
        let chip = chip.to_string_lossy();
        if !plan.unavailable.is_empty() {
            let message = format!("{chip} cannot count {}", plan.unavailable.join(", "));
            profile.warn(WarningKind::MissingData, message);
        }
        self.run_passes(profile, cupti, &chip, &plan.passes)?;
        if plan.matrix_passes.is_empty() || !profile.can_go_on() {
            return Ok(());
        }
        if !profile.counted_any(TENSOR_ACTIVITY) {
            profile.add_zeros(&plan.matrix_passes.concat(), TENSOR_ACTIVITY);
            return Ok(());
        }
        (self.progress)(Step::TensorCores);
        self.run_passes(profile, cupti, &chip, &plan.matrix_passes)
    }

    fn run_passes(
        &self,
        profile: &mut Profile,
        cupti: &Cupti,
        chip: &str,
        passes: &[Vec<String>],
    ) -> Result<(), NvidiaError> {
        let of = profile.passes() + passes.len();
        for counters in passes {
            (self.progress)(Step::Pass { number: profile.passes() + 1, of, counters });
            let (mut run, mut outcome) = self.rerun(cupti, chip, counters)?;
            if run.found_busy
                && run.processes.len() > 1
                && !outcome.interrupted
                && self.pace.replace(Pace::TakingTurns) != Pace::TakingTurns
            {
                (self.progress)(Step::TakingTurns);
                (run, outcome) = self.rerun(cupti, chip, counters)?;
            }
            let counted_none = run.launches().all(|launch| launch.values.is_empty());
            if let Some(failure) =
                run.failures.first().filter(|_| counted_none && profile.passes() == 1)
            {
                return Err(NvidiaError::Refused(failure.clone()));
            }
            profile.add_pass(counters, &run, outcome);
            if !profile.can_go_on() {
                break;
            }
        }
        Ok(())
    }

    fn rerun(
        &self,
        cupti: &Cupti,
        chip: &str,
        counters: &[String],
    ) -> Result<(Run, Outcome), NvidiaError> {
        let (names, pace) = (counters.join(" "), self.pace.get().name());
        let settings = [(PROFILE_SETTING, &*names), (CHIP_SETTING, chip), (PACE_SETTING, pace)];
        let output = tempfile::tempfile().map_err(NvidiaError::Scratch)?;
        let (run, outcome) = self.run(cupti, &settings, Some(&output))?;
        if outcome.failure().is_some() && !outcome.interrupted {
            (self.progress)(Step::FailedOutput(&tail(output).unwrap_or_default()));
        }
        Ok((run, outcome))
    }

    /// A rerun's output goes to `output`, since the user has seen it already.
    fn run(
        &self,
        cupti: &Cupti,
        settings: &[(&str, &str)],
        output: Option<&File>,
    ) -> Result<(Run, Outcome), NvidiaError> {
        let scratch = tempfile::tempdir().map_err(NvidiaError::Scratch)?;
        let recording =
            Recording::create(scratch.path(), settings).map_err(NvidiaError::Scratch)?;
        let mut command = self.program.command();
        command.env("CUDA_INJECTION64_PATH", self.runtime.path());
        command.env(RECORDING_VARIABLE, recording.directory()).env(LIBRARY_VARIABLE, cupti.path());
        if let Some(output) = output {
            let copy = || output.try_clone().map_err(NvidiaError::Scratch);
            command.stdout(copy()?).stderr(copy()?).stdin(self.rewound_input());
        }
        let outcome = launch::run(&mut command)?;
        Ok((Run::read(&recording, outcome.pid).map_err(NvidiaError::Scratch)?, outcome))
    }

    fn rewound_input(&self) -> Stdio {
        let rewound = self.input.as_ref().and_then(|(file, start)| {
            let mut file = file.try_clone().ok()?;
            file.seek(SeekFrom::Start(*start)).ok().map(|_| file)
        });
        rewound.map_or(Stdio::null(), Stdio::from)
    }
}

fn tail(mut file: File) -> io::Result<String> {
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(OUTPUT_TAIL_BYTES)))?;
    let mut bytes = Vec::new();
    io::copy(&mut file, &mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
