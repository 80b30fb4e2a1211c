//! The runs of a profile that has not ended, kept in its directory so that it can be resumed.
//!
//! Each is the raw recording that the runtime made. Resuming reads them and joins them again.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, SystemTime};

use gable_wire::Recording;
use serde::{Deserialize, Serialize};

use super::NvidiaError;
use super::run::Run;
use crate::launch::Outcome;
use crate::profile::{
    Feature, JoinType, KernelPattern, Multiplexing, Request, Selection, UNFINISHED,
};

const STATE_FILE: &str = "state.json";

/// What a profile was asked for, as far as that is known before its first run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Identity {
    pub gable_version: String,
    pub command: Vec<String>,
    pub blocks: Vec<String>,
    /// The flags that choose and pair launches.
    pub launches: String,
}

impl Identity {
    /// How `self`, which is that of a saved profile, is not what is `asked` now.
    pub(super) fn difference(&self, asked: &Self) -> Option<String> {
        let or =
            |text: &str, nothing: &str| if text.is_empty() { nothing } else { text }.to_owned();
        if self.command != asked.command {
            Some(format!("it is of another command, {:?}", self.command))
        } else if self.launches != asked.launches {
            Some(format!("it has other launches, {}", or(&self.launches, "all of them")))
        } else if self.blocks != asked.blocks {
            Some(format!("it has another plan, for {}", or(&self.blocks.join(" "), "all blocks")))
        } else if self.gable_version != asked.gable_version {
            Some(format!("gable {:?} began it", self.gable_version))
        } else {
            None
        }
    }
}

/// How gable's own flags would ask for the request's launches. Empty for the default.
pub(super) fn launch_flags(request: &Request) -> String {
    let Selection { kernels, dispatches, iterations, marker, gpu, top } = &request.selection;
    let mut words = Vec::new();
    let mut add = |feature: Feature, values: Vec<String>| {
        words.extend(
            (!values.is_empty()).then(|| [feature.flag().into(), values.join(" ")].join(" ")),
        );
    };
    let patterns = kernels.iter().map(|pattern| match pattern {
        KernelPattern::Text(text) => format!("{text:?}"),
        KernelPattern::Regex(regex) => format!("{:?}", regex.as_str()),
    });
    add(Feature::Kernels, BTreeSet::from_iter(patterns).into_iter().collect());
    let without_end =
        |it: &RangeInclusive<u64>| format!("{}:{}", it.start(), it.end().saturating_add(1));
    add(Feature::Dispatches, dispatches.iter().map(without_end).collect());
    let with_end = |it: &RangeInclusive<u64>| format!("{}-{}", it.start(), it.end());
    add(Feature::Iterations, iterations.iter().map(with_end).collect());
    add(Feature::Marker, marker.iter().map(|name| format!("{name:?}")).collect());
    add(Feature::Gpu, gpu.iter().map(u32::to_string).collect());
    let top = top.iter().map(|top| format!("{} --top-launches {}", top.kernels, top.launches));
    add(Feature::Top, top.collect());
    let policy = request.multiplexing.iter().map(|policy| match policy {
        Multiplexing::Kernel => "kernel".into(),
        Multiplexing::LaunchShape => "kernel_launch_params".into(),
    });
    add(Feature::Multiplexing, policy.collect());
    words.extend((request.join == JoinType::Kernel).then(|| Feature::JoinByKernel.flag().into()));
    words.join(" ")
}

#[derive(Serialize, Deserialize)]
struct State {
    identity: Identity,
    program_modified: Option<SystemTime>,
    /// Each in a directory named after its position. The first has no counters.
    runs: Vec<SavedRun>,
}

#[derive(Serialize, Deserialize)]
struct SavedRun {
    counters: Vec<String>,
    pid: u32,
    elapsed: Duration,
}

pub(super) struct Unfinished {
    workload: PathBuf,
    state: State,
}

pub(super) fn success(pid: u32, elapsed: Duration) -> Outcome {
    Outcome { pid, status: ExitStatus::default(), interrupted: false, elapsed }
}

pub(super) fn modified(program: &Path) -> Option<SystemTime> {
    program.metadata().and_then(|about| about.modified()).ok()
}

impl Unfinished {
    /// Writes nothing yet.
    pub(super) fn new(workload: &Path, identity: Identity, program: &Path) -> Self {
        let state = State { identity, program_modified: modified(program), runs: Vec::new() };
        Self { workload: workload.into(), state }
    }

    /// `None` if the workload's directory holds no unfinished profile.
    pub(super) fn open(workload: &Path, asked: &Identity) -> Result<Option<Self>, NvidiaError> {
        let path = workload.join(UNFINISHED).join(STATE_FILE);
        let state = fs::read(&path).and_then(|text| Ok(serde_json::from_slice::<State>(&text)?));
        let refusal = match state {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) => format!("{} cannot be read ({error})", path.display()),
            Ok(state) => match state.identity.difference(asked) {
                None => return Ok(Some(Self { workload: workload.into(), state })),
                Some(difference) => difference,
            },
        };
        Err(NvidiaError::CannotResume(workload.into(), refusal))
    }

    pub(super) fn program_has_changed(&self, program: &Path) -> bool {
        self.state.program_modified != modified(program)
    }

    /// The counters of each pass that has been run.
    pub(super) fn passes(&self) -> impl Iterator<Item = &Vec<String>> {
        self.state.runs.iter().skip(1).map(|run| &run.counters)
    }

    /// The run that had these counters, if it was finished.
    pub(super) fn load(&self, counters: &[String]) -> Result<Option<(Run, Outcome)>, NvidiaError> {
        let Some(number) = self.state.runs.iter().position(|run| run.counters == counters) else {
            return Ok(None);
        };
        let (SavedRun { pid, elapsed, .. }, path) = (&self.state.runs[number], self.path(number));
        match Recording::open(&path).and_then(|recording| Run::read(&recording, *pid)) {
            Ok(run) => Ok(Some((run, success(*pid, *elapsed)))),
            Err(error) => {
                let reason = format!("{} cannot be read ({error})", path.display());
                Err(NvidiaError::CannotResume(self.workload.clone(), reason))
            }
        }
    }

    fn path(&self, name: impl ToString) -> PathBuf {
        self.workload.join(UNFINISHED).join(name.to_string())
    }

    /// Keeps a run that ended well.
    pub(super) fn add(&mut self, counters: &[String], raw: &Path, end: Outcome) -> io::Result<()> {
        let copy = self.path(self.state.runs.len());
        // A kill may have left part of an earlier copy.
        let _ = fs::remove_dir_all(&copy);
        fs::create_dir_all(&copy)?;
        for entry in fs::read_dir(raw)? {
            let entry = entry?;
            fs::copy(entry.path(), copy.join(entry.file_name()))?;
        }
        let Outcome { pid, elapsed, .. } = end;
        self.state.runs.push(SavedRun { counters: counters.to_vec(), pid, elapsed });
        self.save()
    }

    pub(super) fn save(&self) -> io::Result<()> {
        let (path, new) = (self.path(STATE_FILE), self.path("state.new"));
        fs::create_dir_all(self.workload.join(UNFINISHED))?;
        fs::write(&new, serde_json::to_vec_pretty(&self.state)?)?;
        fs::rename(new, path)
    }
}

/// Removes all trace of an unfinished profile from a workload's directory.
pub(super) fn remove(workload: &Path) -> io::Result<()> {
    fs::remove_dir_all(workload.join(UNFINISHED))
}
