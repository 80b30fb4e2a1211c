//! The flags of `profile`, which are also those of Omniperf's and rocprof-compute's.

use std::ffi::OsString;

use std::path::{Path, PathBuf};

use clap::{ArgAction, Args, ValueEnum};
use gable_collect::profile::{Multiplexing, Request, Selection, Top};
use gable_cpu::Kernels;
use gable_model::{Colon, KernelPattern, Ranges};
use gable_report::names::AS_RECORDED;
use gable_wire::job;

use super::counters::CounterFlags;

use super::old_flags::OldFlags;
use crate::analyze::Closing;
use crate::analyze::input::{Join, dispatch_range};
use crate::analyze::roofline::RooflineFlags;
use crate::shims::Dialect;
use crate::usage_error;

/// The flags of `gable profile`.
#[derive(Args)]
pub struct Flags {
    /// Save the workload as workloads/NAME [default: the program's name]
    #[arg(short, long, value_parser = plain_name)]
    pub name: Option<String>,

    /// Save the workload here [default: workloads/NAME]. It may hold %rank%, %hostname% and %gpumodel%
    #[arg(short, long, visible_alias = "output-directory", value_name = "DIR")]
    pub path: Option<PathBuf>,

    /// Replace the workload that the directory holds
    #[arg(long)]
    pub overwrite: bool,

    /// Write the page of `gable analyze --html` too
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,

    /// Go on from the passes that an interrupted profile left in the directory
    #[arg(long, conflicts_with = "overwrite")]
    resume: bool,

    /// Keep each pass in a file of its own too
    #[arg(short = 'V', long, action = ArgAction::Count)]
    verbose: u8,

    /// Print only warnings at the end, and no verdicts
    #[arg(short, long, conflicts_with = "kernel_summaries")]
    quiet: bool,

    /// Print the table of kernels too
    #[arg(long, value_name = "LABEL")]
    kernel_summaries: Option<Option<String>>,

    /// How much of a kernel's name to print and draw: 5 all, 4 to 1 fewer template arguments, 0
    /// the function. The workload keeps all of it
    #[arg(long, alias = "kernelVerbose", default_value_t = AS_RECORDED, value_name = "LEVEL", value_parser = clap::value_parser!(u8).range(..=5))]
    pub kernel_verbose: u8,

    /// The program and its arguments. It runs several times or, under mpirun or srun, once
    #[arg(last = true, value_name = "PROGRAM")]
    pub command: Vec<OsString>,

    #[command(flatten)]
    launches: LaunchFlags,

    #[command(flatten)]
    pub counters: CounterFlags,

    /// Count in one run, in which the launches of each kernel take the passes in turn
    #[arg(long, value_name = "POLICY", num_args = 0..=1, default_missing_value = "kernel_launch_params", conflicts_with = "resume", help_heading = "Counters")]
    iteration_multiplexing: Option<Policy>,

    /// Under mpirun or srun, run the program several times all the same. Only for tasks that do not
    /// use MPI
    #[arg(long, conflicts_with = "iteration_multiplexing", help_heading = "Counters")]
    rerun: bool,

    /// What must match, besides their order, for launches in two runs to be one dispatch
    #[arg(long, value_enum, default_value_t, value_name = "KEY", help_heading = "Counters")]
    join_type: Join,

    /// Measure no ceilings
    #[arg(long, conflicts_with_all = ["data_types", "memory_levels", "sort", "kernel_names"], help_heading = "Roofline")]
    pub no_roof: bool,

    /// Run no program: measure the ceilings afresh, and print them
    #[arg(long, conflicts_with_all = ["command", "no_roof", "plan", "CounterFlags", "RooflineFlags"], help_heading = "Roofline")]
    pub bench_only: bool,

    #[command(flatten)]
    pub roofline: RooflineFlags,

    /// Print the passes for an architecture, such as gfx942 or sm_90, and run nothing
    #[arg(long, value_name = "ARCH", help_heading = "Listings")]
    pub plan: Option<String>,

    /// How to print the plan
    #[arg(
        short,
        long,
        value_enum,
        ignore_case = true,
        default_value_t,
        requires = "plan",
        help_heading = "Listings"
    )]
    pub format: Format,

    /// List the sets of an architecture, or of this machine's
    #[arg(long, value_name = "ARCH", help_heading = "Listings")]
    pub list_sets: Option<Option<String>>,

    /// List its panels
    #[arg(long, value_name = "ARCH", help_heading = "Listings")]
    pub list_blocks: Option<Option<String>>,

    /// List its metrics
    #[arg(long, alias = "list-available-metrics", value_name = "ARCH", help_heading = "Listings")]
    pub list_metrics: Option<Option<String>>,

    #[command(flatten)]
    old: OldFlags,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Format {
    /// For people
    #[default]
    Text,
    /// With `passes[]`
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "snake_case")]
enum Policy {
    /// All launches of one kernel take turns
    Kernel,
    /// Only those with the same grid, workgroup and LDS size do
    KernelLaunchParams,
}

#[derive(Args)]
#[command(next_help_heading = "Launches")]
struct LaunchFlags {
    /// Only kernels with this text or regular expression in their name
    #[arg(short, long = "kernel", value_name = "PATTERN", num_args = 1..)]
    kernels: Vec<String>,

    /// Only these launches of each process, from 0: 3, or FIRST:END (without END)
    #[arg(short, long = "dispatch", value_name = "N", num_args = 1.., value_delimiter = ',')]
    dispatches: Vec<String>,

    /// Only these launches of each kernel, from 1: 3, or FIRST-LAST
    #[arg(long = "kernel-iteration-range", value_name = "N", num_args = 1.., value_delimiter = ',', value_parser = iteration_range)]
    iterations: Vec<Ranges>,

    /// Only launches made inside an NVTX or ROCTx range of this name
    #[arg(long = "range", alias = "marker-range", value_name = "NAME")]
    marker: Option<String>,

    /// Count only the N kernels that take the most time; the others keep their times
    #[arg(long, value_name = "N", value_parser = positive)]
    top: Option<usize>,

    /// How many launches of each of those kernels to count
    #[arg(long, value_name = "N", default_value = "10", value_parser = positive, requires = "top")]
    top_launches: usize,

    /// Only this GPU, for counters and for ceilings; or `cpu`, which is what a program that uses no
    /// GPU gets
    #[arg(long, value_name = "N|cpu", allow_negative_numbers = true, value_parser = device)]
    device: Option<DeviceChoice>,

    /// What to take for kernels on the CPU; implies --device cpu
    #[arg(long, value_enum, value_name = "KIND")]
    cpu_kernels: Option<CpuKernels>,
}

/// What `--cpu-kernels` chooses.
#[derive(Clone, Copy, ValueEnum)]
enum CpuKernels {
    /// Kokkos kernels, ROCTx and NVTX ranges and OpenMP regions or, without any, hot functions
    Regions,
    /// OpenMP regions, also those inside ranges
    Openmp,
    /// Hot functions
    Functions,
}

impl From<CpuKernels> for Kernels {
    fn from(flag: CpuKernels) -> Self {
        match flag {
            CpuKernels::Regions => Self::Regions,
            CpuKernels::Openmp => Self::OpenMp,
            CpuKernels::Functions => Self::Functions,
        }
    }
}

/// What `--device` names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DeviceChoice {
    AllGpus,
    Gpu(u32),
    Cpu,
}

fn device(text: &str) -> Result<DeviceChoice, &'static str> {
    match text.trim() {
        "-1" => Ok(DeviceChoice::AllGpus),
        name if name.eq_ignore_ascii_case("cpu") => Ok(DeviceChoice::Cpu),
        number => {
            number.parse().map(DeviceChoice::Gpu).map_err(|_| "expected a GPU's number, or cpu")
        }
    }
}

fn plain_name(name: &str) -> Result<String, &'static str> {
    let is_plain = Path::new(name).file_name().is_some_and(|last| last == name);
    if is_plain {
        Ok(name.into())
    } else {
        Err("it must be a plain name; give a directory with -p")
    }
}

fn positive(text: &str) -> Result<usize, &'static str> {
    text.trim().parse().ok().filter(|&count| count > 0).ok_or("expected a number from 1")
}

/// Also as rocprofv3 takes it, in brackets.
fn iteration_range(text: &str) -> Result<Ranges, String> {
    let ranges = Ranges::parse(text, Colon::IncludesEnd).filter(|ranges| !ranges.contains(0));
    ranges
        .ok_or_else(|| "expected a launch such as 3 or a range such as 2-5, counting from 1".into())
}

impl Flags {
    /// Refuses what the parser cannot.
    pub fn check(&self, dialect: Dialect) -> anyhow::Result<()> {
        if dialect == Dialect::Omniperf && self.roofline.kernel_names && !self.counters.roof_only {
            return Err(usage_error("--kernel-names needs --roof-only"));
        }
        if self.cpu().is_some() && self.launches.device.is_some_and(|it| it != DeviceChoice::Cpu) {
            return Err(usage_error("--cpu-kernels is for the CPU, and --device names a GPU"));
        }
        if !self.command.is_empty() {
            self.check_for_job()?;
        }
        if let Some(page) = self.html.as_ref().filter(|page| page.exists() && !self.overwrite) {
            return Err(crate::output::already_exists(page));
        }
        self.old.check().and(self.roofline.check())
    }

    /// Every rank finds the same here, so none is left waiting for one that has refused.
    fn check_for_job(&self) -> anyhow::Result<()> {
        let needs_reruns = |what: &str| {
            Err(usage_error(format!(
                "{what}, and under mpirun or srun the program runs once; if it does not use MPI, add --rerun"
            )))
        };
        if self.html.is_some() && job::rank_among_peers().is_some() {
            Err(usage_error(
                "no rank can write the page of a whole job; run `gable analyze DIR --html FILE` afterwards",
            ))
        } else if self.is_rank() && self.resume {
            needs_reruns("--resume goes on with further runs")
        } else if self.is_rank() && self.launches.top.is_some() && self.cpu().is_none() {
            needs_reruns("--top takes a run to find the kernels that -k can name")
        } else {
            Ok(())
        }
    }

    /// Whether the program is taken for an MPI rank, which cannot run twice.
    fn is_rank(&self) -> bool {
        job::may_use_mpi() && !self.rerun
    }

    /// Whether the roofline is to be drawn.
    pub fn draws(&self) -> bool {
        self.counters.roof_only || self.roofline.kernel_names || self.roofline.shapes_plot()
    }

    /// What to print of the workload.
    pub fn closing(&self) -> Closing {
        Closing {
            verdicts: !self.quiet,
            kernels: self.kernel_summaries.is_some(),
            name_level: self.kernel_verbose,
        }
    }

    /// The GPU that `--device` names.
    pub fn gpu(&self) -> Option<u32> {
        match self.launches.device? {
            DeviceChoice::Gpu(number) => Some(number),
            DeviceChoice::AllGpus | DeviceChoice::Cpu => None,
        }
    }

    /// The CPU's kernels, if the flags ask for the CPU.
    pub fn cpu(&self) -> Option<Kernels> {
        let LaunchFlags { device, cpu_kernels, .. } = self.launches;
        cpu_kernels
            .map(Kernels::from)
            .or((device == Some(DeviceChoice::Cpu)).then_some(Kernels::Regions))
    }

    /// Whether the CPU stands in when there is no GPU, or the program uses none.
    pub fn falls_back_to_cpu(&self, dialect: Dialect) -> bool {
        dialect == Dialect::Gable && self.launches.device.is_none()
    }

    pub fn request(&self, dialect: Dialect) -> anyhow::Result<Request> {
        // The old tools' `--device` chooses where to measure ceilings, and filters nothing.
        let gpu = self.gpu().filter(|_| dialect == Dialect::Gable);
        let mut selection = self.launches.selection(dialect)?;
        selection.filter.gpus = gpu.into_iter().map(u64::from).collect();
        let policy =
            self.iteration_multiplexing.or(self.is_rank().then_some(Policy::KernelLaunchParams));
        Ok(Request {
            selection,
            join: self.join_type.into(),
            multiplexing: policy.map(|policy| match policy {
                Policy::Kernel => Multiplexing::Kernel,
                Policy::KernelLaunchParams => Multiplexing::LaunchShape,
            }),
            is_rank: self.is_rank(),
            resume: self.resume,
            keep_passes: self.verbose > 0,
            blocks: self.counters.blocks(None),
        })
    }
}

impl LaunchFlags {
    fn selection(&self, dialect: Dialect) -> anyhow::Result<Selection> {
        let mut selection = Selection {
            marker: self.marker.clone(),
            top: self.top.map(|kernels| Top { kernels, launches: self.top_launches }),
            ..Selection::default()
        };
        let filter = &mut selection.filter;
        filter.iterations = self.iterations.iter().cloned().collect();
        let pattern =
            if dialect == Dialect::Omniperf { KernelPattern::text } else { KernelPattern::new };
        filter.kernels = self.kernels.iter().map(|text| pattern(text)).collect();
        for text in &self.dispatches {
            // `gable trace` and recent releases of rocprof-compute take a directory for -d.
            let is_name = text.contains(char::is_alphabetic);
            let advice = if is_name { "; a directory goes after -p" } else { "" };
            let invalid = |why| usage_error(format!("invalid --dispatch {text:?}: {why}{advice}"));
            if dialect == Dialect::RocprofCompute {
                filter.iterations.0.extend(iteration_range(text).map_err(invalid)?.0);
            } else {
                filter.dispatches.0.extend(dispatch_range(text).map_err(invalid)?.0);
            }
        }
        Ok(selection)
    }
}
