//! The old tools' names: `gable shims` installs them, and the binary acts by the name it is run under.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::{Args, Parser, Subcommand};

use crate::{analyze, output};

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
];

/// The old tool that a program of this name stands for.
pub fn tool_named(program: &Path) -> Option<Tool> {
    TOOLS.iter().find(|(name, _)| program.ends_with(name)).map(|(_, tool)| *tool)
}

/// gable, with the flags and defaults of Omniperf and rocprof-compute.
#[derive(Parser)]
#[command(version, disable_version_flag = true, max_term_width = 100)]
struct ComputeTool {
    /// Print version
    #[arg(short = 'v', long, action = clap::ArgAction::Version)]
    version: (),
    #[arg(short = 'V', long, action = clap::ArgAction::Count, hide = true)]
    verbose: u8,
    #[command(subcommand)]
    verb: ComputeVerb,
}

#[derive(Subcommand)]
enum ComputeVerb {
    /// Show the tables of a workload
    Analyze(analyze::Flags),
}

fn run_compute_tool(words: Vec<OsString>, dialect: Dialect) -> anyhow::Result<ExitCode> {
    match ComputeTool::try_parse_from(words)?.verb {
        ComputeVerb::Analyze(flags) => analyze::run(flags, dialect),
    }
}

#[derive(Args)]
pub struct Flags {
    /// Where to make bin/
    #[arg(value_name = "DIR")]
    directory: PathBuf,

    /// Replace files that have these names
    #[arg(long)]
    overwrite: bool,
}

pub fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    let binary = std::env::current_exe().context("cannot find gable's own file")?;
    let bin = std::path::absolute(flags.directory.join("bin"))?;
    let links = TOOLS.iter().map(|(name, _)| bin.join(name));
    let missing: Vec<_> =
        links.filter(|link| !fs::read_link(link).is_ok_and(|target| target == binary)).collect();
    let in_the_way: Vec<_> =
        missing.iter().filter(|link| link.symlink_metadata().is_ok()).collect();
    if let (Some(link), false) = (in_the_way.first(), flags.overwrite) {
        return Err(output::already_exists(link));
    }
    fs::create_dir_all(&bin).with_context(|| format!("cannot create {}", bin.display()))?;
    for link in in_the_way {
        fs::remove_file(link).with_context(|| format!("cannot replace {}", link.display()))?;
    }
    for link in &missing {
        symlink(&binary, link).with_context(|| format!("cannot create {}", link.display()))?;
    }
    let names: Vec<_> = TOOLS.iter().map(|(name, _)| *name).collect();
    eprintln!("{} has {}. Put it first in your PATH.", bin.display(), names.join(", "));
    Ok(ExitCode::SUCCESS)
}
