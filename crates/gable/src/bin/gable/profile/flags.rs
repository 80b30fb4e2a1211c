//! The flags of `profile`, and the settings they come to.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{ArgAction, Args, ValueEnum};
use gable::document::AS_RECORDED;
use gable::profile::{
    CeilingChoice, CpuKernels as Kernels, Destination, DeviceChoice, Drawing, Multiplexing,
    Selection, Settings, Top,
};
use gable::{KernelPattern, LaunchFilter, Ranges};

use super::counters::CounterFlags;
use super::lines::LineFlags;
use crate::analyze::roofline::RooflineFlags;
use crate::errors::usage_error;
use crate::values::{Join, dispatch_range, iteration_range, parse_duration};

/// The flags of `gable profile`.
#[derive(Args)]
pub struct Flags {
    /// Save the recording as workloads/NAME [default: the program's name]
    #[arg(short, long, value_parser = plain_name)]
    pub name: Option<String>,

    /// Save the recording here [default: workloads/NAME]. It may hold %rank%, %hostname% and %gpumodel%
    #[arg(short = 'p', long, visible_alias = "path", value_name = "DIR")]
    pub output_directory: Option<PathBuf>,

    /// Replace the recording that the directory holds
    #[arg(long)]
    pub overwrite: bool,

    /// Also write the recording as one page, which needs no network
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,

    /// Run nothing if the directory holds this profile; with --rerun, go on from the passes it has
    #[arg(long, conflicts_with = "overwrite")]
    resume: bool,

    /// Keep each pass in a file of its own too
    #[arg(short = 'V', long, action = ArgAction::Count)]
    verbose: u8,

    /// Print only warnings at the end, and no verdicts
    #[arg(short, long, conflicts_with = "kernel_summaries")]
    pub quiet: bool,

    /// Print the table of kernels too
    #[arg(long)]
    pub kernel_summaries: bool,

    /// How much of a kernel's name to print and draw: 5 all, 4 to 1 fewer template arguments, 0
    /// the function. The workload keeps all of it
    #[arg(long, alias = "kernelVerbose", default_value_t = AS_RECORDED, value_name = "LEVEL", value_parser = clap::value_parser!(u8).range(..=5))]
    pub kernel_verbose: u8,

    /// The program and its arguments. It runs once, unless --rerun is given
    #[arg(last = true, value_name = "PROGRAM")]
    pub command: Vec<OsString>,

    /// Record this running process and its descendants, and leave them running
    #[arg(long, value_name = "PID")]
    #[arg(conflicts_with_all = ["command", "html", "resume", "rerun", "iteration_multiplexing", "bench_only", "plan"])]
    #[arg(conflicts_with_all = ["LaunchFlags", "CounterFlags", "LineFlags", "RooflineFlags"])]
    pub pid: Option<u32>,

    /// With --pid, how long to record, such as 10s or 2m [default: until Ctrl-C]
    #[arg(long, value_name = "TIME", requires = "pid", conflicts_with = "command")]
    #[arg(value_parser = parse_duration)]
    pub duration: Option<Duration>,

    /// With --pid, load nothing into a process that uses CUDA or PyTorch
    #[arg(long, requires = "pid", conflicts_with = "command")]
    pub no_inject: bool,

    #[command(flatten)]
    pub launches: LaunchFlags,

    #[command(flatten)]
    pub counters: CounterFlags,

    /// Run the program again for each pass, and count every launch exactly. It must do the same each
    /// time, and cannot use MPI
    #[arg(long, conflicts_with = "iteration_multiplexing", help_heading = "Counters")]
    rerun: bool,

    /// Count the launches that repeat in the one run, however long that takes
    #[arg(long, value_name = "POLICY", num_args = 0..=1, default_missing_value = "kernel_launch_params", help_heading = "Counters")]
    iteration_multiplexing: Option<Policy>,

    /// On NVIDIA, record this many launches of each process, and later ones only in windows, from
    /// which totals are estimated [default: 30000]
    #[arg(long, value_name = "N|all", value_parser = full_launches, help_heading = "Launches")]
    full_launches: Option<u64>,

    /// On AMD, count a program that may use RCCL too. Kernels then run one at a time, and can hang
    #[arg(long, alias = "serialise", help_heading = "Counters")]
    serialize: bool,

    /// What must match, besides their order, for launches in two runs to be one dispatch
    #[arg(long, value_enum, default_value_t, value_name = "KEY", help_heading = "Counters")]
    join_type: Join,

    #[command(flatten)]
    lines: LineFlags,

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
pub struct LaunchFlags {
    /// Only kernels with this text or regular expression in their name
    #[arg(short, long = "kernel", value_name = "PATTERN", num_args = 1..)]
    pub kernels: Vec<String>,

    /// Only these launches of each process, from 0: 3, or FIRST:END (without END)
    #[arg(short, long = "dispatch", value_name = "N", num_args = 1.., value_delimiter = ',')]
    pub dispatches: Vec<String>,

    /// Only these launches of each kernel, from 1: 3, or FIRST-LAST
    #[arg(long = "kernel-iteration-range", value_name = "N", num_args = 1.., value_delimiter = ',', value_parser = iteration_range)]
    iterations: Vec<Ranges>,

    /// Only launches made inside an NVTX or ROCTx range of this name
    #[arg(long = "range", alias = "marker-range", value_name = "NAME")]
    marker: Option<String>,

    /// Count only the N kernels that take the most time; the others keep their times
    #[arg(long, value_name = "N", value_parser = positive)]
    top: Option<usize>,

    /// How many launches of each of those kernels get counters [default: all, or 10 with --rerun]
    #[arg(long, value_name = "N", value_parser = positive, requires = "top")]
    top_launches: Option<usize>,

    /// Only this GPU, for counters and for ceilings; or `cpu`, which is what a program that cannot
    /// use a GPU gets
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

fn device(text: &str) -> Result<DeviceChoice, &'static str> {
    match text.trim() {
        "-1" => Ok(DeviceChoice::AllGpus),
        name if name.eq_ignore_ascii_case("cpu") => Ok(DeviceChoice::Cpu(Kernels::Regions)),
        number => {
            number.parse().map(DeviceChoice::Gpu).map_err(|_| "expected a GPU's number, or cpu")
        }
    }
}

/// Fewer would leave a window too short to stand for anything.
fn full_launches(text: &str) -> Result<u64, &'static str> {
    let count = if text.eq_ignore_ascii_case("all") { Ok(u64::MAX) } else { text.trim().parse() };
    count.ok().filter(|&count| count >= 1000).ok_or("expected a number from 1000, or all")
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

impl Flags {
    /// Whether the flags say that the program is to run once, besides that being the default.
    pub fn asks_for_one_run(&self) -> bool {
        self.iteration_multiplexing.is_some()
    }

    pub fn settings(&self) -> anyhow::Result<Settings> {
        let mut selection = self.launches.selection();
        selection.filter.dispatches = parse_dispatches(&self.launches.dispatches, dispatch_range)?;
        let roofline = self.roofline.settings()?;
        let draws = self.counters.roof_only || roofline.kernel_names || self.roofline.shapes_plot();
        let drawing =
            Drawing { roofline, name_level: self.kernel_verbose, always_names_gpu: false };
        Ok(Settings {
            destination: Destination {
                directory: self.output_directory.clone(),
                name: self.name.clone(),
                ..Destination::default()
            },
            overwrite: self.overwrite,
            resume: self.resume,
            keep_passes: self.verbose > 0,
            device: self.launches.device()?,
            counts_every_gpu: false,
            follows_frameworks: false,
            selection,
            counters: self.counters.choice(),
            join: self.join_type.into(),
            multiplexing: self.iteration_multiplexing.map(|policy| match policy {
                Policy::Kernel => Multiplexing::Kernel,
                Policy::KernelLaunchParams => Multiplexing::LaunchShape,
            }),
            rerun: self.rerun,
            full_launches: self.full_launches,
            may_serialize: self.serialize,
            pc_sampling: self.lines.pc_sampling(),
            omits_source: self.lines.no_source,
            ceilings: if self.no_roof { CeilingChoice::Never } else { CeilingChoice::AnyDevice },
            drawing: draws.then_some(drawing),
            page: self.html.clone(),
        })
    }
}

/// The values of `--dispatch`, each as `parse` reads it.
pub fn parse_dispatches(
    texts: &[String],
    parse: fn(&str) -> Result<Ranges, String>,
) -> anyhow::Result<Ranges> {
    let read = |text: &String| {
        // `gable trace` and recent releases of rocprof-compute take a directory for -d.
        let advice = match text.contains(|c: char| c.is_alphabetic() || c == '/' || c == '.') {
            true => "; here -d is --dispatch, and a directory goes after -p or --output-directory",
            false => "",
        };
        parse(text)
            .map_err(|why| usage_error(format!("invalid --dispatch {text:?}: {why}{advice}")))
    };
    texts.iter().map(read).collect()
}

impl LaunchFlags {
    fn selection(&self) -> Selection {
        Selection {
            filter: LaunchFilter {
                kernels: self.kernels.iter().map(|text| KernelPattern::new(text)).collect(),
                iterations: self.iterations.iter().cloned().collect(),
                ..LaunchFilter::default()
            },
            marker: self.marker.clone(),
            top: self.top.map(|kernels| Top { kernels, launches: self.top_launches }),
        }
    }

    fn device(&self) -> anyhow::Result<DeviceChoice> {
        match (self.device, self.cpu_kernels) {
            (device, None) => Ok(device.unwrap_or_default()),
            (None | Some(DeviceChoice::Cpu(_)), Some(kernels)) => {
                Ok(DeviceChoice::Cpu(kernels.into()))
            }
            _ => Err(usage_error("--cpu-kernels is for the CPU, and --device names a GPU")),
        }
    }
}
