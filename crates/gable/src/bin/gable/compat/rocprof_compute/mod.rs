//! The names `omniperf` and `rocprof-compute`: `profile` and `analyze` with those tools' defaults.

mod gui;
mod operators;
mod spellings;

use std::convert::Infallible;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgAction, Args, Parser, Subcommand};
use gable::KernelPattern;
use gable::profile::{CeilingChoice, DeviceChoice, DeviceNaming, HARDWARE_BLOCKS, Settings};

use super::refusals::refusal;
use crate::analyze::input::Normalisation;
use crate::analyze::{self, Layout};
use crate::errors::usage_error;
use crate::profile;
use crate::values::iteration_range;
use operators::OperatorFlags;
pub use spellings::respelled;

/// gable, with the flags and defaults of Omniperf and rocprof-compute.
#[derive(Parser)]
#[command(version, disable_version_flag = true, propagate_version = true, max_term_width = 100)]
#[command(args_override_self = true)]
pub struct ComputeTool {
    /// Print version
    #[arg(short = 'v', long, action = clap::ArgAction::Version, global = true)]
    version: (),
    /// List the metrics of an architecture, or of this machine's GPU
    #[arg(long, value_name = "ARCH")]
    list_metrics: Option<Option<String>>,
    /// List its panels
    #[arg(long, value_name = "ARCH")]
    list_blocks: Option<Option<String>>,
    /// A directory of your own panels
    #[arg(long, value_name = "DIR")]
    config_dir: Option<PathBuf>,
    /// Print less
    #[arg(short, long)]
    quiet: bool,
    #[arg(short = 'V', long, action = clap::ArgAction::Count, hide = true)]
    verbose: u8,
    #[arg(short, long, hide = true)]
    specs: bool,
    #[arg(long, hide = true)]
    experimental: bool,
    #[command(subcommand)]
    verb: Option<ComputeVerb>,
}

#[derive(Subcommand)]
enum ComputeVerb {
    /// Show the tables of a workload
    Analyze(Box<AnalyzeFlags>),
    /// Collect the counters of a program's kernels
    Profile(Box<ProfileFlags>),
}

#[derive(Args)]
#[command(mut_arg("paths", |flag| flag.num_args(1..)))]
struct AnalyzeFlags {
    #[command(flatten)]
    flags: analyze::Flags,

    /// Write the page, and open it in a browser
    #[arg(long, help_heading = "Files")]
    gui: bool,

    /// Where the files of --output-format go
    #[arg(long, value_name = "DIR", help_heading = "Files")]
    output_directory: Option<PathBuf>,

    #[command(flatten)]
    operators: OperatorFlags,

    // These ask for what gable does anyway.
    #[arg(short = 'V', long, action = ArgAction::Count, hide = true)]
    verbose: u8,
    #[arg(long, hide = true)]
    experimental: bool,
    #[arg(long, hide = true)]
    membw_analysis: bool,
    #[arg(long, hide = true)]
    debug: bool,
    #[arg(long, hide = true, requires = "gui")]
    random_port: bool,
}

impl AnalyzeFlags {
    fn run(self, layout: Layout) -> anyhow::Result<ExitCode> {
        let Self { mut flags, gui, output_directory, operators, .. } = self;
        flags.input.upstream_values = true;
        output_directory.inspect(|directory| flags.files.move_into(directory));
        let paths = Vec::from_iter(flags.directory.iter().chain(&flags.paths));
        let only = paths.first().filter(|_| paths.len() == 1).map(|path| path.as_path());
        if let Some(listing) = operators.listing(&flags.input, only)? {
            flags.files.print(&listing)?;
            return Ok(ExitCode::SUCCESS);
        }
        operators.choose(&mut flags.input, only)?;
        if !gui {
            return analyze::run(flags, layout);
        }
        let page = flags.pictures.html.take().map_or_else(gui::page_path, Ok)?;
        flags.pictures.html = Some(page.clone());
        analyze::run(flags, Layout { tables: false, ..layout }).inspect(|_| gui::open(&page))
    }
}

#[derive(Args)]
#[command(mut_arg("kernel_summaries", allow_label))]
struct ProfileFlags {
    #[command(flatten)]
    flags: profile::Flags,

    /// With --attach-pid, how long to record [default: until Ctrl-C]
    #[arg(long, value_name = "MS", requires = "pid")]
    attach_duration_msec: Option<u64>,

    /// Record PyTorch's operators, Triton's launches and Kokkos's regions on AMD too
    #[arg(long, visible_aliases = ["triton-trace", "ml-api-trace", "kokkos-trace", "trace-ml-api"])]
    #[arg(value_name = "API", num_args = 0.., value_delimiter = ',', value_parser = ["torch", "triton"])]
    torch_trace: Option<Vec<String>>,

    // These ask for what gable does anyway.
    #[arg(long, hide = true)]
    experimental: bool,
    #[arg(long, hide = true)]
    no_native_tool: bool,
    #[arg(long, hide = true)]
    hip_trace: bool,
    #[arg(long, hide = true)]
    format_rocprof_output: Option<String>,
}

/// Omniperf's scripts have a word after this switch.
fn allow_label(flag: Arg) -> Arg {
    let flag = flag.action(ArgAction::Set).num_args(0..=1).value_name("LABEL");
    let flag = flag.value_parser(|label: &str| Ok::<_, Infallible>(!label.is_empty()));
    flag.default_value("").default_missing_value("kernels").hide_default_value(true)
}

/// Runs `omniperf`, given its whole command line.
pub fn omniperf(words: Vec<OsString>) -> anyhow::Result<ExitCode> {
    match parse(words)? {
        ComputeVerb::Analyze(mut old) => {
            old.flags.input.normal_unit.get_or_insert(Normalisation::Wave);
            old.run(Layout { tables: true, fp32_roofs: true, roofline_pages: false })
        }
        ComputeVerb::Profile(mut old) => {
            if old.flags.roofline.kernel_names && !old.flags.counters.roof_only {
                return Err(usage_error("--kernel-names needs --roof-only"));
            }
            // Its `-b cpc` is the hardware block, and not the panel.
            for block in &mut old.flags.counters.blocks {
                if HARDWARE_BLOCKS.iter().any(|name| name.eq_ignore_ascii_case(block)) {
                    block.make_ascii_uppercase();
                }
            }
            let mut settings = old.settings()?;
            settings.destination.device_naming = DeviceNaming::Series;
            settings.counters.unread_levels = true;
            let texts = old.flags.launches.kernels.iter();
            settings.selection.filter.kernels =
                texts.map(|text| KernelPattern::text(text)).collect();
            profile::run(&old.flags, settings)
        }
    }
}

/// Runs `rocprof-compute`, given its whole command line.
pub fn rocprof_compute(words: Vec<OsString>) -> anyhow::Result<ExitCode> {
    match parse(words)? {
        ComputeVerb::Analyze(old) => {
            old.run(Layout { tables: true, fp32_roofs: true, roofline_pages: true })
        }
        ComputeVerb::Profile(mut old) => {
            // Its `-d` counts the launches of each kernel.
            let texts = std::mem::take(&mut old.flags.launches.dispatches);
            let iterations = profile::parse_dispatches(&texts, iteration_range)?;
            let mut settings = old.settings()?;
            settings.selection.filter.iterations.0.extend(iterations.0);
            settings.drawing.iter_mut().for_each(|drawing| drawing.always_names_gpu = true);
            profile::run(&old.flags, settings)
        }
    }
}

impl ProfileFlags {
    /// With the defaults that both tools have.
    fn settings(&mut self) -> anyhow::Result<Settings> {
        if self.format_rocprof_output.as_ref().is_some_and(|format| format != "csv") {
            return Err(usage_error(
                "gable profile has no --format-rocprof-output but csv; `gable analyze --output-format db` exports a workload",
            ));
        }
        let mut settings = self.flags.settings()?;
        self.flags.duration =
            self.flags.duration.or(self.attach_duration_msec.map(Duration::from_millis));
        settings.follows_frameworks = self.torch_trace.is_some();
        settings.destination.by_device = true;
        // They run the program for each pass, which an MPI rank would not survive.
        settings.rerun |=
            !self.flags.asks_for_one_run() && !settings.runs_as_rank() && self.flags.pid.is_none();
        // Their `--device` chooses where to measure ceilings, and filters nothing.
        settings.counts_every_gpu = true;
        if settings.device == DeviceChoice::Automatic {
            settings.device = DeviceChoice::AllGpus;
        }
        if settings.ceilings == CeilingChoice::AnyDevice {
            settings.ceilings = CeilingChoice::WithRoofline;
        }
        Ok(settings)
    }
}

/// Each mode has the general options too, so those that stand before it are moved behind it.
fn parse(mut words: Vec<OsString>) -> anyhow::Result<ComputeVerb> {
    let is_mode = |&at: &usize| {
        ["analyze", "profile", "help"].iter().any(|mode| words[at] == *mode)
            && words[at - 1] != "--config-dir"
    };
    let mode = (1..words.len()).find(is_mode);
    let general = ComputeTool::try_parse_from(&words[..mode.unwrap_or(words.len())])?;
    if general.specs {
        return Err(usage_error("gable has no --specs; `gable doctor` lists the devices"));
    }
    match mode {
        Some(at) => words[1..=at].rotate_right(1),
        None if general.list_metrics.or(general.list_blocks).is_some() => {
            words.insert(1, "profile".into())
        }
        None => {}
    }
    let mode = &words.get(1).map(|mode| mode.to_string_lossy().into_owned()).unwrap_or_default();
    let words = respelled(mode, words);
    let explain = |error: clap::Error| {
        let flag = error
            .get(ContextKind::InvalidArg)
            .filter(|_| error.kind() == ErrorKind::UnknownArgument);
        flag.and_then(|flag| refusal(mode, &flag.to_string()))
            .map_or_else(|| error.into(), usage_error)
    };
    let verb = ComputeTool::try_parse_from(&words).map_err(explain)?.verb;
    verb.ok_or_else(|| usage_error("name a mode, profile or analyze; --help tells more"))
}
