//! The name `rocprof-sys-instrument`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use gable::instrument::{Settings, Size, Spelling};

use super::settings::{for_launch, with_own_advice};
use crate::errors::usage_error;
use crate::instrument::{self, ProbeFlags};
use crate::output;
use crate::values::allow_boolean;

const LEAST_INSTRUCTIONS: u64 = 1024;
const LEAST_VARIABLE: &str = "ROCPROFSYS_DEFAULT_MIN_INSTRUCTIONS";
const BYTES_PER_INSTRUCTION: u64 = 4;

/// Puts probes into the functions and loops of a program, with the flags and defaults of
/// rocprof-sys-instrument.
#[derive(Parser)]
#[command(name = "rocprof-sys-instrument", version, max_term_width = 100)]
#[command(mut_args(|flag| if ["loop_traps", "mpi"].contains(&flag.get_id().as_str()) { allow_boolean(flag) } else { flag }))]
#[command(mut_arg("min_instructions", |flag| flag.help("Leave out functions with fewer instructions [default: 1024]")))]
pub struct Tool {
    #[command(flatten)]
    probes: ProbeFlags,

    /// Read settings from these files; with -o, store their names
    #[arg(short = 'C', long, value_name = "FILE", num_args = 1.., help_heading = None)]
    config: Vec<PathBuf>,

    /// The sorts of symbol to take [default: global local unique]
    #[arg(long, value_name = "SORT", num_args = 1.., help_heading = "Choosing functions")]
    linkage: Vec<Linkage>,

    /// Always so: a loop's probes are in the function's copy, which has room for all
    #[arg(long, help_heading = "Choosing functions")]
    loop_traps: bool,

    /// With sampling, call stacks are sampled and no function gets probes
    #[arg(short = 'M', long, value_parser = ["trace", "sampling"], help_heading = None)]
    mode: Option<String>,

    /// Follow MPI, as is done unless ROCPROFSYS_USE_MPIP is off
    #[arg(long, help_heading = None)]
    mpi: bool,

    /// Always so: the whole program is the root region, whatever its entry is called
    #[arg(short, long, value_name = "NAME", help_heading = None)]
    main_function: Option<String>,

    /// Always so: functions are looked for in the whole file
    #[arg(long, help_heading = "Choosing functions")]
    all_functions: bool,

    /// The same as -v 2
    #[arg(long, help_heading = None)]
    debug: bool,

    /// List the functions that were found, taken and left out, and those that overlap
    #[arg(long, help_heading = "Listing functions")]
    dump_info: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Linkage {
    Global,
    Local,
    Unique,
    Weak,
}

/// Runs the tool, given its whole command line.
pub fn run(mut words: Vec<OsString>) -> anyhow::Result<ExitCode> {
    instrument::spell_out(&mut words);
    let Tool { mut probes, config, linkage, mode, mpi, debug, dump_info, .. } =
        Tool::try_parse_from(words)?;
    let only_samples = mode.is_some_and(|mode| mode == "sampling");
    let implied = [(only_samples, "ROCPROFSYS_USE_SAMPLING=ON"), (mpi, "ROCPROFSYS_USE_MPIP=ON")];
    probes.env.splice(..0, implied.iter().filter(|it| it.0).map(|it| it.1.to_owned()));
    if debug {
        probes.verbose = probes.verbose.max(2);
    }
    if dump_info {
        probes.listings.add_all();
    }
    if !config.is_empty() {
        let paths = config.iter().map(|path| Ok(std::path::absolute(path)?.display().to_string()));
        let paths = paths.collect::<anyhow::Result<Vec<_>>>()?;
        probes.env.push(format!("ROCPROFSYS_CONFIG_FILE={}", paths.join(":")));
    }
    if !linkage.is_empty()
        && ![Linkage::Global, Linkage::Local].iter().all(|at| linkage.contains(at))
    {
        return Err(usage_error(
            "--linkage must have global and local; choose among those with -R or -E",
        ));
    }
    let mut usual = Settings::default();
    usual.rules.least = least()?;
    usual.rules.least_with_loop = usual.rules.least;
    usual.rules.weak = linkage.contains(&Linkage::Weak);
    usual.labels.spelling = Spelling::Terse;
    let mut settings = probes.settings(usual);
    settings.rules.standard_library = false;
    if only_samples {
        settings.rules.functions.exclude.push(regex::Regex::new("")?);
        settings.rules.functions.include.clear();
        settings.rules.functions.restrict.clear();
    }
    if probes.output.is_some() {
        if probes.command.len() > 1 {
            probes.command.truncate(1);
            output::warn_that("a copy keeps no arguments; give them when you run it");
        }
        return instrument::rewrite(&probes, &settings, "rocprof-sys-run");
    }
    let tracing = |program: &_| Ok(for_launch(program, Vec::new(), probes.overwrite)?.0);
    instrument::launch(&probes, &settings, false, tracing).map_err(with_own_advice)
}

fn least() -> anyhow::Result<Size> {
    let text = std::env::var(LEAST_VARIABLE).ok().filter(|text| !text.trim().is_empty());
    let refusal = |text| usage_error(format!("{LEAST_VARIABLE} is {text:?}; give a whole number"));
    let given =
        text.map(|text| text.trim().parse::<u64>().map_err(|_| refusal(text))).transpose()?;
    let instructions = given.unwrap_or(LEAST_INSTRUCTIONS);
    Ok(Size { instructions, bytes: instructions.saturating_mul(BYTES_PER_INSTRUCTION) })
}
