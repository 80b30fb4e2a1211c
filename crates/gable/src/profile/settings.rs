//! What to profile, and what to save.

use std::path::PathBuf;

use gable_collect::profile::{AmdSampling, JoinType, Multiplexing, PcSampling, Request, Selection};
use gable_report::names::AS_RECORDED;
use gable_wire::job;

use super::counters::CounterChoice;
use super::device::DeviceChoice;
use super::directory::Destination;
use crate::analysis::RooflineSettings;
use crate::error::{Result, invalid};
use crate::files;

/// How many launches of each of the costliest kernels a rerun counts, unless the settings say.
const TOP_LAUNCHES: usize = 10;

/// How many launches of a process are all recorded, unless the settings say.
const FULL_LAUNCHES: u64 = 30_000;

/// How to profile a program. The default is what `gable profile` does with no flags.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Where the recording goes.
    pub destination: Destination,
    /// Whether to replace a recording that is there.
    pub overwrite: bool,
    /// Whether to do only what the profile that is there lacks, which may be nothing.
    pub resume: bool,
    /// Whether each pass is also kept in a file of its own.
    pub keep_passes: bool,
    /// What to profile on.
    pub device: DeviceChoice,
    /// Whether launches on other GPUs than that of [`DeviceChoice::Gpu`] are counted too, so that it
    /// only says where ceilings are measured.
    pub counts_every_gpu: bool,
    /// Which launches.
    pub selection: Selection,
    /// Which counters.
    pub counters: CounterChoice,
    /// Whether the program runs again for each pass, which counts every launch exactly. It must then
    /// do the same each time, and cannot use MPI.
    pub rerun: bool,
    /// With `rerun`, what must match besides their order for launches in two runs to be the same.
    pub join: JoinType,
    /// Without `rerun`, which launches take the passes in turn. Giving one, or choosing counters,
    /// lifts the limit on the time that counting may take.
    pub multiplexing: Option<Multiplexing>,
    /// Without `rerun`, how many launches of each process an NVIDIA GPU records before it goes on
    /// in windows. The default is 30,000, or all if `multiplexing` is given.
    pub full_launches: Option<u64>,
    /// Whether an AMD GPU counts a program that may use RCCL. Its kernels then run one at a time,
    /// which can make it hang.
    pub may_serialize: bool,
    /// Whether the timeline of an AMD GPU has PyTorch's operators and Kokkos's regions, as others do.
    pub follows_frameworks: bool,
    /// Whether a GPU's program counters are sampled. Choosing counters leaves the usual samples out.
    pub pc_sampling: PcSampling,
    /// Whether the text of the source files that kernels' lines are in is left out of the recording.
    pub omits_source: bool,
    /// When to measure the device's ceilings.
    pub ceilings: CeilingChoice,
    /// The roofline to draw in PDFs, in the recording.
    pub drawing: Option<Drawing>,
    /// Where to write the [page](crate::page::Page) of the recording.
    pub page: Option<PathBuf>,
}

/// When a profile measures ceilings, or takes those of an earlier one. It does so only if the
/// roofline is among its metrics or is drawn, or the device is the CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CeilingChoice {
    /// On any device, since verdicts use bandwidths alone too.
    #[default]
    AnyDevice,
    /// Only on a device that counts floating-point operations, and so has a roofline.
    WithRoofline,
    /// Never.
    Never,
}

/// The PDFs of a profile's roofline.
#[derive(Clone, Debug)]
pub struct Drawing {
    /// What they show.
    pub roofline: RooflineSettings,
    /// How much of a kernel's name they show, from 0 to 5.
    pub name_level: u8,
    /// Whether their names have the number of the GPU even if the settings name none.
    pub always_names_gpu: bool,
}

impl Default for Drawing {
    fn default() -> Self {
        Self {
            roofline: RooflineSettings::default(),
            name_level: AS_RECORDED,
            always_names_gpu: false,
        }
    }
}

impl Settings {
    /// Whether the program is taken for an MPI rank, which cannot run twice.
    pub fn runs_as_rank(&self) -> bool {
        job::may_use_mpi() && !self.rerun
    }

    /// Every rank finds the same here, so none is left waiting for one that has refused.
    pub(super) fn check(&self) -> Result<()> {
        if self.page.is_some() && job::rank_among_peers().is_some() {
            Err(invalid(
                "no rank can write the page of a whole job; run `gable analyze DIR --html FILE` afterwards",
            ))
        } else if self.runs_as_rank() && self.resume {
            Err(invalid(
                "under mpirun or srun, --resume could run some ranks without the others; leave it \
                 out or, if the program does not use MPI, add --rerun",
            ))
        } else if self.join == JoinType::Kernel && !self.rerun {
            Err(invalid(
                "--join-type kernel pairs the launches of several runs, and the program runs once; \
                 leave it out, or add --rerun",
            ))
        } else if self.full_launches.is_some() && !self.may_have_windows() {
            Err(invalid(
                "--rerun, --dispatch, --kernel-iteration-range and --range record every launch; leave \
                 out --full-launches",
            ))
        } else {
            self.page.iter().try_for_each(|page| files::check_free(page, self.overwrite))
        }
    }

    /// A launch can stand for others only if nothing but its kind chooses it.
    fn may_have_windows(&self) -> bool {
        let Selection { filter, marker, .. } = &self.selection;
        !self.rerun
            && filter.dispatches.is_empty()
            && filter.iterations.is_empty()
            && marker.is_none()
    }

    pub(super) fn request(&self) -> Request {
        let mut selection = self.selection.clone();
        if let Some(gpu) = self.device.gpu().filter(|_| !self.counts_every_gpu) {
            selection.filter.gpus = [u64::from(gpu)].into_iter().collect();
        }
        if let Some(top) = selection.top.as_mut().filter(|_| self.rerun) {
            top.launches.get_or_insert(TOP_LAUNCHES);
        }
        let usual = self.may_have_windows() && self.multiplexing.is_none();
        Request {
            selection,
            join: self.join,
            multiplexing: (!self.rerun).then_some(self.multiplexing.unwrap_or_default()),
            is_thorough: self.multiplexing.is_some() || self.counters.is_narrowed(),
            full_launches: self.full_launches.or(usual.then_some(FULL_LAUNCHES)),
            is_rank: self.runs_as_rank(),
            may_serialize: self.may_serialize,
            follows_frameworks: self.follows_frameworks,
            resume: self.resume && self.rerun,
            keep_passes: self.keep_passes,
            pc_sampling: match self.pc_sampling {
                PcSampling::Usual if self.counters.names_pc_samples() => {
                    PcSampling::Asked(AmdSampling::default())
                }
                PcSampling::Usual
                    if self.counters.is_narrowed() || !self.counters.named.is_empty() =>
                {
                    PcSampling::Never
                }
                choice => choice,
            },
            omits_source: self.omits_source,
            blocks: self.counters.recorded_blocks(None),
        }
    }
}
