//! What a run of a profile notes of each launch, besides the timeline.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
use gable_model::{ScanError, Warning};
use gable_wire::Record;
use gable_wire::records::{
    CodeValues, CounterWindow, CudaDevice, CuptiFailure, CuptiLibrary, KernelCounters,
    KernelLaunch, LaunchCall, Notice, ProfileFinished, Unsampled, WaitingKind,
};

use super::launches::Launches;
use super::output::notice;
use super::{Image, RawProcess};

/// A call that launched one kernel or a graph.
#[derive(Clone, Debug, Default)]
pub struct CountedLaunch {
    /// The id that its kernels share, in its low 32 bits.
    pub correlation: u32,
    /// The calling thread.
    pub thread: u32,
    /// That of the Kokkos kernel around it, or empty.
    pub label: Arc<str>,
    /// Whether the range that the profile was asked for was open.
    pub in_range: bool,
    /// The record and the mangled name of its kernel. A graph has none.
    pub kernel: Option<(KernelLaunch, Arc<str>)>,
    /// How many calls like it came between windows, and have no records.
    pub unrecorded: u64,
    /// What was counted, if anything.
    pub counters: Option<KernelCounters>,
}

/// The notes of one program that a process ran.
#[derive(Debug, Default)]
pub struct LaunchNotes {
    /// The numbers of all its launches.
    pub dispatches: Range<u64>,
    /// By the [dispatch](gable_model::timeline::Kernel::dispatch) of each call's first kernel.
    pub launches: BTreeMap<u64, CountedLaunch>,
    /// The UUID of each GPU, by its number in the process.
    pub devices: HashMap<u32, [u8; 16]>,
    /// The CUPTI that it used.
    pub cupti: Option<PathBuf>,
    /// CUPTI's result code and a message, for each call that failed.
    pub failures: Vec<(u32, String)>,
    /// The kinds of launch that it found unable to run alone.
    pub waiting: Vec<WaitingKind>,
    /// The samples of each GPU that it was the first to use.
    pub windows: Vec<CounterWindow>,
    /// The samples and counts of instructions, each with the symbol of its function.
    pub code: Vec<(Arc<str>, CodeValues)>,
    /// Why turns of the sampler of program counters gave nothing.
    pub unsampled: Vec<String>,
    /// Whether it ran its exit handlers, and so saved everything.
    pub is_finished: bool,
    /// What its runtime had to say.
    pub notices: Vec<Warning>,
    /// The streams that could not be read to their end.
    pub damage: Vec<Warning>,
}

impl RawProcess {
    /// What the runtime noted for a profile, for each program in turn. A plain trace has no notes.
    pub fn launch_notes(&self) -> Result<Vec<LaunchNotes>, ScanError> {
        let mut earlier = 0;
        let read = |image| {
            let launches = self.launches_of(image);
            let dispatches = earlier + 1..earlier + launches.kernels + 1;
            let mut notes = LaunchNotes { dispatches, ..LaunchNotes::default() };
            notes.read(image, launches, earlier)?;
            let title = format!("{}: ", self.identity.title());
            notes.notices = notes.notices.into_iter().map(|it| it.prefixed(&title)).collect();
            earlier += launches.kernels;
            Ok(notes)
        };
        self.images.iter().map(read).collect()
    }
}

impl LaunchNotes {
    fn read(&mut self, image: &Image, launches: &Launches, earlier: u64) -> Result<(), ScanError> {
        let mut calls = HashMap::<u32, CountedLaunch>::default();
        let damage = image.read(|frame| {
            let mut note = |call: &LaunchCall, kernel| {
                let launch = calls.entry(call.correlation).or_default();
                launch.correlation = call.correlation;
                launch.thread = frame.tid;
                launch.label = Arc::clone(frame.string(call.label)?);
                launch.in_range = call.in_range;
                launch.kernel = kernel;
                Ok::<_, std::io::Error>(())
            };
            match frame.kind {
                LaunchCall::KIND => note(&frame.decode()?, None)?,
                KernelLaunch::KIND => {
                    let launch: KernelLaunch = frame.decode()?;
                    let symbol = Arc::clone(frame.string(launch.shape.name)?);
                    note(&launch.call.clone(), Some((launch, symbol)))?;
                }
                KernelCounters::KIND => {
                    let counters: KernelCounters = frame.decode()?;
                    let launch = calls.entry(counters.correlation).or_default();
                    launch.counters = Some(counters);
                }
                CudaDevice::KIND => {
                    let CudaDevice { ordinal, uuid } = frame.decode()?;
                    self.devices.insert(ordinal, uuid);
                }
                CuptiLibrary::KIND => {
                    let path = frame.decode::<CuptiLibrary>()?.path;
                    self.cupti = Some(OsString::from_vec(path).into());
                }
                CuptiFailure::KIND => {
                    let CuptiFailure { code, message } = frame.decode()?;
                    self.failures.push((code, frame.string(message)?.to_string()));
                }
                Notice::KIND => self.notices.push(notice(frame)?),
                WaitingKind::KIND => self.waiting.push(frame.decode()?),
                CounterWindow::KIND => self.windows.push(frame.decode()?),
                CodeValues::KIND => {
                    let values: CodeValues = frame.decode()?;
                    self.code.push((Arc::clone(frame.string(values.function)?), values));
                }
                Unsampled::KIND => {
                    self.unsampled
                        .push(frame.string(frame.decode::<Unsampled>()?.why)?.to_string());
                }
                ProfileFinished::KIND => self.is_finished = true,
                _ => {}
            }
            Ok(())
        })?;
        self.damage.extend(damage);
        for (correlation, mut launch) in calls {
            launch.unrecorded = launches.windows.calls(correlation) - 1;
            let origin = launches.origin(correlation);
            // A graph whose work was not recorded has no number of its own.
            if launch.kernel.is_some() || origin.kernels > 0 {
                self.launches.insert(earlier + u64::from(origin.kernels_before) + 1, launch);
            }
        }
        Ok(())
    }
}
