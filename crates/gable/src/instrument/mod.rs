//! `gable instrument` and `rocprof-sys-instrument`: probes in functions and loops, put into a copy
//! of the file or into the program as it starts.

mod flags;
mod launch;
mod listing;
mod rewrite;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use clap::{Args, Parser, ValueEnum};
use gable_binary::Binary;
use gable_collect::instrument::{Decision, Plan, Settings, Spelling};
use gable_collect::launch::Program;
use gable_collect::trace::Recorded;
use gable_formats::trace::raw::ProbeCost;
use gable_report::numbers::{counted, duration};
use gable_rewrite::Applier;

use crate::{output, progress, systems, trace, usage_error};
pub use flags::spell_out;
use listing::Listings;

#[derive(Args)]
#[group(id = "native")]
pub struct Flags {
    #[command(flatten)]
    shared: flags::Flags,

    #[command(flatten, next_help_heading = "Recording")]
    recording: Recording,
}

/// The flags of `gable trace` that a launch takes.
#[derive(Args)]
#[group(conflicts_with = "output")]
struct Recording {
    /// Where to write [default: traces/PROGRAM]
    #[arg(short = 'd', long, value_name = "DIR")]
    output_directory: Option<PathBuf>,

    /// The files to write, as for `gable trace` [default: rocpd]
    #[arg(short = 'f', long, visible_alias = "format", value_name = "FORMAT", num_args = 1.., conflicts_with_all = ["raw", "totals"])]
    output_format: Vec<OsString>,

    /// Keep the recording as it is, for `gable report` and `gable convert`
    #[arg(long)]
    raw: bool,

    /// Keep only each function's totals, for runs with billions of calls
    #[arg(long)]
    totals: bool,

    /// Also sample call stacks
    #[arg(long)]
    sample: bool,

    /// Print only warnings, and not what was written
    #[arg(short, long)]
    quiet: bool,
}

/// Puts probes into the functions and loops of a program, with the flags and defaults of
/// rocprof-sys-instrument.
#[derive(Parser)]
#[command(name = "rocprof-sys-instrument", version, max_term_width = 100)]
struct OldTool {
    #[command(flatten)]
    shared: flags::Flags,

    /// Read settings from these files; with -o, store their names
    #[arg(short = 'C', long, value_name = "FILE", num_args = 1.., help_heading = None)]
    config: Vec<PathBuf>,

    /// The sorts of symbol to take [default: global local unique]
    #[arg(long, value_name = "SORT", num_args = 1.., help_heading = "Choosing functions")]
    linkage: Vec<Linkage>,

    /// For sampling, use rocprof-sys-sample
    #[arg(short = 'M', long, value_parser = ["trace"], help_heading = None)]
    mode: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Linkage {
    Global,
    Local,
    Unique,
    Weak,
}

/// Plans files, and tells of each.
#[derive(Clone)]
struct Planner {
    settings: Settings,
    listings: Listings,
    verbosity: i32,
    warnings_are_errors: bool,
    has_labels: bool,
}

impl Planner {
    fn new(flags: &flags::Flags, spelling: Spelling) -> anyhow::Result<Self> {
        Ok(Self {
            settings: flags.settings(spelling)?,
            listings: flags.listings.clone(),
            verbosity: flags.verbose,
            warnings_are_errors: flags.error,
            has_labels: flags.has_labels(),
        })
    }

    /// Prints the listings, and the summary if the verbosity is `level` or more.
    fn plan<'a>(
        &self,
        binary: &'a Binary,
        applier: Applier,
        level: i32,
    ) -> anyhow::Result<Plan<'a>> {
        let path = binary.path();
        let work = || Plan::new(binary, &self.settings, applier);
        let plan = progress::shown("Instrumenting", None, work).with_context(|| refusal(path))?;
        // The probes are still wanted when nobody reads the list.
        let _ = self.listings.print(path, &plan);
        if self.verbosity >= level {
            eprint!("{}", listing::summary(path, &plan, self.verbosity));
            if self.has_labels && !plan.has_lines && plan.instrumented().next().is_some() {
                eprintln!("        It has no debug information for labels; compile it with -g.");
            }
        }
        let included = &self.settings.rules.functions;
        for candidate in &plan.candidates {
            let mut patterns = included.include.iter().chain(&included.restrict);
            let is_missed =
                matches!(candidate.decision, Decision::Unsafe(_) | Decision::Overlapping);
            if is_missed && patterns.any(|pattern| pattern.is_match(&candidate.name)) {
                self.warn(format!(
                    "{:?} is not instrumented: {}",
                    candidate.name, candidate.decision
                ))?;
            }
        }
        Ok(plan)
    }

    fn warn(&self, message: String) -> anyhow::Result<()> {
        if self.warnings_are_errors {
            bail!("{message}; without -e this is a warning");
        }
        output::warn_that(&message);
        Ok(())
    }
}

fn refusal(path: &Path) -> String {
    format!("cannot instrument {}", path.display())
}

fn open(path: &Path) -> anyhow::Result<Binary> {
    let is_script = || {
        let mut start = [0; 2];
        std::fs::File::open(path)
            .and_then(|mut at| std::io::Read::read_exact(&mut at, &mut start))
            .is_ok()
            && start == *b"#!"
    };
    if path.is_file() && is_script() {
        bail!("{}: it is a script, and not an ELF file; name its interpreter first", refusal(path));
    }
    let binary = Binary::open(path).with_context(|| refusal(path))?;
    gable_rewrite::check(&binary).with_context(|| refusal(path))?;
    Ok(binary)
}

pub fn run(Flags { shared, recording }: Flags) -> anyhow::Result<ExitCode> {
    let planner = Planner::new(&shared, Spelling::Gable)?;
    if shared.output.is_some() {
        return rewrite::run(&shared, &planner, "gable trace");
    }
    let switches = [
        ("--raw", recording.raw),
        ("--totals", recording.totals),
        ("--sample", recording.sample),
        ("--quiet", recording.quiet),
        ("--overwrite", shared.overwrite),
    ];
    let mut words: Vec<OsString> =
        switches.iter().filter(|at| at.1).map(|at| at.0.into()).collect();
    words.extend(recording.output_directory.into_iter().flat_map(|at| ["-d".into(), at.into()]));
    words.extend(recording.output_format.into_iter().flat_map(|format| ["-f".into(), format]));
    words.push("--".into());
    let flags = trace::Flags::from_words(words.into_iter().chain(shared.command.iter().cloned()))?;
    launch::run(&shared, planner, |program, more| trace::run_patched(&flags, program, more))
}

/// Runs `rocprof-sys-instrument`, given its whole command line.
pub fn run_old(mut words: Vec<OsString>) -> anyhow::Result<ExitCode> {
    spell_out(&mut words);
    let OldTool { mut shared, config, linkage, mode: _ } = OldTool::try_parse_from(words)?;
    if !config.is_empty() {
        let paths = config.iter().map(|path| Ok(std::path::absolute(path)?.display().to_string()));
        let paths = paths.collect::<anyhow::Result<Vec<_>>>()?;
        shared.env.push(format!("ROCPROFSYS_CONFIG_FILE={}", paths.join(":")));
    }
    let mut planner = Planner::new(&shared, Spelling::RocprofSys)?;
    planner.settings.rules.weak = linkage.contains(&Linkage::Weak);
    if !linkage.is_empty()
        && ![Linkage::Global, Linkage::Local].iter().all(|at| linkage.contains(at))
    {
        return Err(usage_error(
            "--linkage must have global and local; choose among those with -R or -E",
        ));
    }
    if shared.output.is_some() {
        return rewrite::run(&shared, &planner, "rocprof-sys-run");
    }
    let run = |program: &Program, patching| {
        systems::record(program, Vec::new(), patching, shared.overwrite)
    };
    launch::run(&shared, planner, run)
}

/// Says what the probes of a run have cost, if it had any.
pub fn tell_cost(recorded: &Recorded<'_>) {
    let cost = ProbeCost::of(recorded.raw_directory()).unwrap_or_default();
    if cost.calls > 0 {
        let calls = counted(cost.calls as usize, "call or loop", "calls and loops");
        let [own, whole] = [cost.ns, recorded.outcome.elapsed.as_nanos() as f64].map(duration);
        eprintln!(
            "Probes timed about {calls}, and took about {own} of CPU time in a run of {whole}."
        );
    }
}
