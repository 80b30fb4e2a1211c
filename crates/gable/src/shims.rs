//! The old tools' names: `gable shims` installs them, and the binary acts by the name it is run under.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::{Args, Parser, Subcommand};
use gable_collect::runtime::LIBRARY;
use gable_collect::trace::ROCTX_HEADER;
use gable_wire::records::regions::LIBRARY_NAMES;

use crate::{analyze, output, profile, systems, usage_error};

/// Whose defaults apply, where the tools that share a verb disagree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Gable,
    Omniperf,
    RocprofCompute,
}

/// Runs a tool, given its whole command line.
type Tool = fn(Vec<OsString>) -> anyhow::Result<ExitCode>;

const TOOLS: &[(&str, Tool)] = &[
    ("omniperf", |words| run_compute_tool(words, Dialect::Omniperf)),
    ("rocprof-compute", |words| run_compute_tool(words, Dialect::RocprofCompute)),
    ("rocpd", crate::traces::rocpd::run),
    ("rocprofv3", crate::trace::rocprofv3::run),
    ("rocprof-sys-instrument", crate::instrument::run_old),
    ("rocprof-sys-run", |words| systems::run(words, systems::Tool::Run)),
    ("rocprof-sys-sample", |words| systems::run(words, systems::Tool::Sample)),
];

/// The old tool that a program of this name stands for.
pub fn tool_named(program: &Path) -> Option<Tool> {
    TOOLS.iter().find(|(name, _)| program.ends_with(name)).map(|(_, tool)| *tool)
}

/// gable, with the flags and defaults of Omniperf and rocprof-compute.
#[derive(Parser)]
#[command(version, disable_version_flag = true, propagate_version = true, max_term_width = 100)]
#[command(args_override_self = true)]
struct ComputeTool {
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
    Analyze(Box<analyze::Flags>),
    /// Collect the counters of a program's kernels
    Profile(Box<profile::Flags>),
}

/// Each mode has the general options too, so those that stand before it are moved behind it.
fn run_compute_tool(mut words: Vec<OsString>, dialect: Dialect) -> anyhow::Result<ExitCode> {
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
    match ComputeTool::try_parse_from(words)?.verb {
        Some(ComputeVerb::Analyze(flags)) => analyze::run(*flags, dialect),
        Some(ComputeVerb::Profile(flags)) => profile::run(*flags, dialect),
        None => Err(usage_error("name a mode, profile or analyze; --help tells more")),
    }
}

#[derive(Args)]
pub struct Flags {
    /// Where to make bin/, lib/ and include/
    #[arg(value_name = "DIR")]
    directory: PathBuf,

    /// Replace files that have these names
    #[arg(long)]
    overwrite: bool,
}

/// The runtime library's names.
const LIBRARIES: &[&str] = &["librocprofiler-sdk-roctx.so", LIBRARY_NAMES[0], LIBRARY_NAMES[1]];

/// What is installed at a path.
enum Shim<'a> {
    Link(&'a Path),
    File(&'static [u8]),
}

impl Shim<'_> {
    fn is_at(&self, path: &Path) -> bool {
        match self {
            Self::Link(target) => fs::read_link(path).is_ok_and(|found| found == *target),
            Self::File(contents) => fs::read(path).is_ok_and(|found| found == *contents),
        }
    }

    fn install(&self, path: &Path) -> std::io::Result<()> {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        if path.symlink_metadata().is_ok() {
            fs::remove_file(path)?;
        }
        match self {
            Self::Link(target) => symlink(target, path),
            Self::File(contents) => fs::write(path, contents),
        }
    }
}

pub fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    let binary = std::env::current_exe().context("cannot find gable's own file")?;
    let root = std::path::absolute(&flags.directory)?;
    let bin = root.join("bin");
    let lib = root.join("lib");
    let mut shims: Vec<_> =
        TOOLS.iter().map(|(name, _)| (bin.join(name), Shim::Link(&binary))).collect();
    shims.extend(LIBRARIES.iter().map(|name| (lib.join(name), Shim::File(LIBRARY))));
    shims.push((
        root.join("include/rocprofiler-sdk-roctx/roctx.h"),
        Shim::File(ROCTX_HEADER.as_bytes()),
    ));
    shims.retain(|(path, shim)| !shim.is_at(path));
    let in_the_way = shims.iter().find(|(path, _)| path.symlink_metadata().is_ok());
    if let (Some((path, _)), false) = (in_the_way, flags.overwrite) {
        return Err(output::already_exists(path));
    }
    for (path, shim) in &shims {
        shim.install(path).with_context(|| format!("cannot create {}", path.display()))?;
    }
    let names: Vec<_> = TOOLS.iter().map(|(name, _)| *name).collect();
    eprintln!("{} has {}. Put it first in your PATH.", bin.display(), names.join(", "));
    eprintln!(
        "{} has {}, and include/ beside it has ROCTx's header.",
        lib.display(),
        LIBRARIES.join(", ")
    );
    Ok(ExitCode::SUCCESS)
}
