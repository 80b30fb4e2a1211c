//! The name `rocprof-sys-causal`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use gable::Program;
use gable::causal::{self, Choice, Files, MAX_POINTS, Predictions, Run, Schedule, Scope, Unit};
use gable::document::counted;
use gable::trace::Keys;
use regex::Regex;

use super::variables::{Variables, parse_seconds, warn_once};
use crate::errors::usage_error;
use crate::output;

const SPEEDUP_STEP: usize = 5;

/// Finds out by experiment what a faster function or line would gain.
///
/// Each further value of --speedups or of a scope multiplies the number of runs. Within one value,
/// `;` parts regular expressions.
#[derive(Parser)]
#[command(name = "rocprof-sys-causal", version, max_term_width = 100)]
pub struct Tool {
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    /// Configuration files
    #[arg(short, long, value_name = "FILE", num_args = 1..)]
    config: Vec<String>,
    /// Experiment on the word of the command that matches this, as when mpirun comes first
    #[arg(short, long, value_name = "REGEX")]
    launcher: Option<Regex>,
    /// What is made faster [default: function]
    #[arg(short, long)]
    mode: Option<Mode>,
    /// How threads are sampled
    #[arg(short, long, value_parser = ["auto", "perf", "timer"])]
    backend: Option<String>,
    /// What the files are called [default: experiments]
    #[arg(short, long, value_name = "NAME")]
    output_name: Option<String>,
    /// Replace them, and do not add to them
    #[arg(short, long)]
    reset: bool,
    /// Make each run one experiment, which needs no progress points
    #[arg(short, long)]
    end_to_end: bool,
    /// Seconds before the first experiment
    #[arg(short, long, value_name = "SECONDS", value_parser = seconds)]
    wait: Option<Duration>,
    /// Seconds for which experiments are begun
    #[arg(short, long, value_name = "SECONDS", value_parser = seconds)]
    duration: Option<Duration>,
    /// How often to repeat all runs
    #[arg(short = 'n', long, value_name = "N", default_value = "1")]
    iterations: usize,
    /// The percentages that experiments draw from, such as 0,10,20-50 [default: 0,0,25,50,75,100]
    #[arg(short, long, value_name = "LIST", num_args = 1..)]
    speedups: Vec<String>,
    /// The program's files to choose from [default: its own]
    #[arg(short = 'B', long, value_name = "REGEX", num_args = 1..)]
    binary_scope: Vec<String>,
    /// The sources, each by FILE or FILE:LINE
    #[arg(short = 'S', long, value_name = "REGEX", num_args = 1..)]
    source_scope: Vec<String>,
    /// The functions
    #[arg(short = 'F', long, value_name = "REGEX", num_args = 1..)]
    function_scope: Vec<String>,
    /// Or -BE: files to leave out
    #[arg(long, value_name = "REGEX", num_args = 1..)]
    binary_exclude: Vec<String>,
    /// Or -SE: sources to leave out
    #[arg(long, value_name = "REGEX", num_args = 1..)]
    source_exclude: Vec<String>,
    /// Or -FE: functions to leave out
    #[arg(long, value_name = "REGEX", num_args = 1..)]
    function_exclude: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mode {
    #[value(alias = "func")]
    Function,
    Line,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    parse_seconds(text).ok_or("give a number of seconds")
}

fn parse_speedups(text: &str) -> anyhow::Result<Vec<u8>> {
    let range = |word: &str| {
        let (first, last) = word.split_once('-').unwrap_or((word, word));
        let range = first.parse::<u8>().ok()?..=last.parse().ok().filter(|&last| last <= 100)?;
        (!range.is_empty()).then(|| range.step_by(SPEEDUP_STEP))
    };
    let ranges = text.split([',', ' ', ';']).filter(|word| !word.is_empty()).map(range);
    let all = ranges.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty());
    let refusal =
        || usage_error(format!("--speedups is {text:?}; give percentages such as 0,10,20-50"));
    Ok(all.ok_or_else(refusal)?.into_iter().flatten().collect())
}

/// The values of a flag, or else that of its variable, which may be empty.
fn values(given: &[String], variables: &mut Variables, name: &str) -> Vec<String> {
    let usual = variables.text(&format!("CAUSAL_{name}")).unwrap_or_default();
    if given.is_empty() { vec![usual] } else { given.to_vec() }
}

fn scopes(only: &[String], without: &[String]) -> anyhow::Result<Vec<Scope>> {
    let patterns = |text: &String| {
        let patterns = text.split(';').filter(|part| !part.is_empty()).map(Regex::new);
        patterns.collect::<Result<Vec<_>, _>>().map_err(usage_error)
    };
    let pairs = only.iter().flat_map(|only| without.iter().map(move |without| (only, without)));
    pairs
        .map(|(only, without)| Ok(Scope { only: patterns(only)?, without: patterns(without)? }))
        .collect()
}

impl Tool {
    fn choices(&self, variables: &mut Variables) -> anyhow::Result<Vec<Choice>> {
        let mode = variables
            .parsed("CAUSAL_MODE", "function or line", |text| Mode::from_str(text, true).ok())?;
        let unit =
            if let Some(Mode::Line) = self.mode.or(mode) { Unit::Line } else { Unit::Function };
        let mut read = |name: &str, only, without| {
            let only = values(only, variables, &format!("{name}_SCOPE"));
            scopes(&only, &values(without, variables, &format!("{name}_EXCLUDE")))
        };
        let binaries = read("BINARY", &self.binary_scope, &self.binary_exclude)?;
        let sources = read("SOURCE", &self.source_scope, &self.source_exclude)?;
        let functions = read("FUNCTION", &self.function_scope, &self.function_exclude)?;
        let mut choices = Vec::new();
        for binaries in &binaries {
            for sources in &sources {
                choices.extend(functions.iter().map(|functions| Choice {
                    unit,
                    binaries: binaries.clone(),
                    sources: sources.clone(),
                    functions: functions.clone(),
                }));
            }
        }
        Ok(choices)
    }

    fn schedules(&self, variables: &mut Variables) -> anyhow::Result<Vec<Schedule>> {
        let usual = Schedule {
            speedups: vec![0, 0, 25, 50, 75, 100],
            end_to_end: self.end_to_end | variables.on("CAUSAL_END_TO_END", false)?,
            delay: self.wait.or(variables.seconds("CAUSAL_DELAY")?).unwrap_or_default(),
            duration: self
                .duration
                .or(variables.seconds("CAUSAL_DURATION")?)
                .filter(|it| !it.is_zero()),
            seed: variables.count("CAUSAL_RANDOM_SEED")?.filter(|&seed| seed != 0),
        };
        let schedule = |text: &String| match text.is_empty() {
            true => Ok(usual.clone()),
            false => Ok(Schedule { speedups: parse_speedups(text)?, ..usual.clone() }),
        };
        values(&self.speedups, variables, "FIXED_SPEEDUP").iter().map(schedule).collect()
    }

    /// The words from the program that is experimented on.
    fn target(&self) -> anyhow::Result<Program> {
        let Some(pattern) = &self.launcher else { return gable::program(&self.command) };
        let named = (0..self.command.len())
            .filter(|&at| pattern.is_match(&self.command[at].to_string_lossy()));
        let found = named.filter_map(|at| gable::program(&self.command[at..]).ok()).next();
        found.ok_or_else(|| {
            usage_error(format!("--launcher: no program in the command matches {pattern}"))
        })
    }

    fn stem(&self, variables: &mut Variables, target: &Program) -> PathBuf {
        let directory = variables.output_path();
        let prefix = variables.text("OUTPUT_PREFIX").unwrap_or_default();
        let name = self.output_name.clone().or(variables.text("CAUSAL_FILE"));
        let rank = gable::job::rank_among_peers();
        let suffix = rank.map(|rank| format!("-{rank}")).unwrap_or_default();
        let name = format!("{prefix}causal/{}{suffix}", name.as_deref().unwrap_or("experiments"));
        let process =
            gable::timeline::Identity { pid: std::process::id(), rank, ..Default::default() };
        Keys::new(target.words()).expand(&directory.join(name), &process)
    }
}

fn why_none(run: &Run) -> &'static str {
    match run.has_points {
        _ if run.candidates.iter().all(|(_, samples)| *samples == 0) => {
            "no sample fell in the chosen code; widen the scopes, or name the program with --launcher"
        }
        true => {
            "the run ended too soon; an experiment takes 0.1 s and 7 passes of a progress point"
        }
        false => {
            "the program passed no progress point; add ROCPROFSYS_CAUSAL_PROGRESS, or pass --end-to-end"
        }
    }
}

pub fn run(mut words: Vec<OsString>) -> anyhow::Result<ExitCode> {
    let long =
        [("-BE", "--binary-exclude"), ("-SE", "--source-exclude"), ("-FE", "--function-exclude")];
    crate::values::spell_out(&mut words, &long);
    let tool = Tool::try_parse_from(words)?;
    let config =
        (!tool.config.is_empty()).then(|| ("CONFIG_FILE".to_owned(), tool.config.join(":")));
    let mut variables = Variables::load(Vec::from_iter(config))?;
    let program = gable::program(&tool.command)?;
    let target = tool.target()?;
    let choices = tool.choices(&mut variables)?;
    let schedules = tool.schedules(&mut variables)?;
    let by_timer =
        tool.backend.clone().or(variables.text("CAUSAL_BACKEND")).is_some_and(|it| it == "timer");
    let reset = tool.reset | variables.on("CAUSAL_FILE_RESET", false)?;
    let mut files = Files::open(tool.stem(&mut variables, &target), reset)?;
    variables.warn_of_unused("CAUSAL_");
    if gable::job::rank_among_peers().is_some() {
        warn_once(
            "ranks that experiment alone overrate their gains; put mpirun after `--`, and name the program with --launcher",
        );
    }

    let once =
        choices.iter().flat_map(|choice| schedules.iter().map(move |schedule| (choice, schedule)));
    let total = tool.iterations.saturating_mul(once.clone().count());
    let mut predictions = Predictions::default();
    let mut code = ExitCode::SUCCESS;
    let mut experiments = 0;
    for ((choice, schedule), number) in once.cycle().zip(1..=total) {
        eprintln!("Run {number} of {total}");
        let seed = schedule.seed.map(|seed| seed.wrapping_add(number as u64));
        let run = causal::run(
            &program,
            target.path(),
            choice,
            &Schedule { seed, ..schedule.clone() },
            by_timer,
        )?;
        code = run.outcome.exit_code();
        if let Some(end) = run.outcome.early_end() {
            output::warn_that(&format!(
                "the program {end}, so this run is left out, and is the last"
            ));
            break;
        } else if run.experiments.is_empty() {
            output::warn_that(&format!("there was no experiment: {}", why_none(&run)));
        } else if run.has_too_many_points {
            output::warn_that(&format!("only the first {MAX_POINTS} progress points are counted"));
        }
        files.add(&run, choice.unit)?;
        predictions.add(&run);
        experiments += run.experiments.len();
    }
    if experiments > 0 {
        output::print(&predictions.document())?;
        let experiments = counted(experiments, "experiment", "experiments");
        eprintln!("Wrote {experiments} to {} and the .json beside it", files.coz_path().display());
    }
    Ok(code)
}
