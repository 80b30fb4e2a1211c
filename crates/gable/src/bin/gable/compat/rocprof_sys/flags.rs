//! The flags of `rocprof-sys-run` and `rocprof-sys-sample`. Each stands for some variables.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Arg, ArgAction, Command, value_parser};

use super::config_file::Entries;
use super::presets::{self, GPU_WORK, SENSORS};
use super::variables::{PREFIX, parse_switch};
use crate::errors::usage_error;
use crate::instrument::parse_variable;
use Takes::{Backends, Choices, Group, List, Preset, Refused, Switch, Timer, Value, Values};

/// Which of the two names the binary was run under.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tool {
    Run,
    Sample,
}

/// A flag's values, and the variables that they go to.
#[derive(Clone, Copy)]
enum Takes {
    /// An optional boolean, for all of these.
    Switch(&'static [&'static str]),
    /// One value, for all of these.
    Value(&'static [&'static str]),
    /// A value for each of these in turn, or for the first of them.
    Values(&'static [&'static str]),
    /// Any number, joined by a separator.
    List(&'static str, &'static str),
    /// It turns one variable on, and its words choose among others.
    Choices(Option<&'static str>, &'static [(&'static str, &'static str)]),
    /// Two optional values and then threads, for the variables that begin with this.
    Timer(&'static str, [&'static str; 2]),
    /// Parts to turn on, or off.
    Backends(bool),
    /// It sets some variables, and an optional list after `=` goes to another, if it names one, or
    /// else chooses among the parallel runtimes.
    Group(&'static str, Option<(&'static str, &'static str)>),
    /// The variables of a preset.
    Preset,
    /// gable lacks this.
    Refused(&'static str),
}

const TIMING: [&str; 2] = ["FREQ", "DELAY"];
const TIMERS: &[(&str, &str)] =
    &[("cputime", "SAMPLING_CPUTIME"), ("realtime", "SAMPLING_REALTIME")];
const PROFILE_FORMATS: &[(&str, &str)] = &[
    ("text", "TEXT_OUTPUT"),
    ("json", "JSON_OUTPUT"),
    ("json", "TREE_OUTPUT"),
    ("console", "COUT_OUTPUT"),
];
const OUTPUT_FORMATS: &[(&str, &str)] = &[
    ("pftrace", "TRACE"),
    ("proto", "TRACE"),
    ("rocpd", "USE_ROCPD"),
    ("text", "PROFILE"),
    ("text", "TEXT_OUTPUT"),
    ("json", "PROFILE"),
    ("json", "JSON_OUTPUT"),
    ("json", "TREE_OUTPUT"),
];
const RUNTIMES: [(&str, &str); 4] = [
    ("USE_MPIP", "all mpi mpip"),
    ("USE_OMPT", "all openmp omp ompt"),
    ("USE_KOKKOSP", "all kokkos kokkosp"),
    ("USE_RCCLP", "all rccl rcclp"),
];
const BACKENDS: [(&str, &str); 12] = [
    ("rcclp", "USE_RCCLP"),
    ("mutex-locks", "TRACE_THREAD_LOCKS"),
    ("rw-locks", "TRACE_THREAD_RW_LOCKS"),
    ("spin-locks", "TRACE_THREAD_SPIN_LOCKS"),
    ("kokkosp", "USE_KOKKOSP"),
    ("mpip", "USE_MPIP"),
    ("ompt", "USE_OMPT"),
    ("amd-smi", "USE_AMD_SMI"),
    ("rocm-smi", "USE_AMD_SMI"),
    ("rocm", "USE_ROCM"),
    ("roctracer", "USE_ROCM"),
    ("rocprofiler", "USE_ROCM"),
];
/// The topics of `--help=TOPIC`, and what the variables of their flags have in their names.
const TOPICS: [(&str, &[&str]); 11] = [
    ("all", &[""]),
    ("preset", &["PRESET"]),
    ("general", &["OUTPUT", "CONFIG", "RANK"]),
    ("tracing", &["TRACE", "PERFETTO", "SELECTED"]),
    ("profiling", &["PROFILE"]),
    ("sampling", &["SAMPLING_"]),
    ("process", &["PROCESS", "SMI", "PUS"]),
    ("counters", &["EVENTS"]),
    ("backend parallel", &["USE_OMPT"]),
    ("gpu rocm", &["SMI", "GPUS", "ROCM"]),
    ("cpu", &["SAMPLING_CPU", "SAMPLING_FREQ", "PAPI"]),
];

/// The letter, the long names, the values and the help of each flag.
#[rustfmt::skip]
const FLAGS: &[(Option<char>, &[&str], Takes, &str)] = &[
    // The later ones win.
    (None, &["preset"], Preset, "Begin from a preset, by its name or its file"),
    (None, &["gpu"], Group(SENSORS, Some(("AMD_SMI_METRICS", "all"))), "Sample these sensors of AMD GPUs: busy, temp, power, memory"),
    (None, &["rocm"], Group("", Some(("ROCM_DOMAINS", GPU_WORK))), "Follow these of the GPU: hip, hsa, kernel, memory, scratch, marker, rccl"),
    (None, &["cpu"], Group("USE_SAMPLING=true", Some(("SAMPLING_FREQ", "100"))), "Sample call stacks, so often each second"),
    (None, &["parallel"], Group("", None), "Follow these: mpi, openmp, kokkos, rccl"),
    (Some('o'), &["output"], Values(&["OUTPUT_PATH", "OUTPUT_PREFIX"]), "The output directory, and a prefix for its files"),
    (Some('c'), &["config"], List("CONFIG_FILE", ":"), "Configuration files"),
    (Some('T'), &["trace"], Switch(&["TRACE"]), "Write a Perfetto trace"),
    (Some('P'), &["profile"], Switch(&["PROFILE"]), "Write call-tree profiles"),
    (Some('F'), &["flat-profile"], Switch(&["PROFILE", "FLAT_PROFILE"]), "Write flat profiles"),
    (None, &["output-format"], Choices(None, OUTPUT_FORMATS), "What to write"),
    (None, &["profile-format"], Choices(Some("PROFILE"), PROFILE_FORMATS), "How to give profiles"),
    (None, &["trace-file"], Value(&["PERFETTO_FILE"]), "The name of the Perfetto trace"),
    (Some('I'), &["include"], Backends(true), "Follow kokkosp, ompt, mpip, rcclp, rocm, amd-smi, mutex-locks, rw-locks, spin-locks, or all"),
    (Some('E'), &["exclude"], Backends(false), "Do not follow them"),
    (Some('S'), &["sample"], Choices(Some("USE_SAMPLING"), TIMERS), "Sample call stacks"),
    (Some('f'), &["sampling-freq", "freq"], Value(&["SAMPLING_FREQ"]), "Samples each second"),
    (None, &["sample-cputime", "cputime"], Timer("SAMPLING_CPUTIME", TIMING), "Sample running threads: [FREQ [DELAY [THREADS...]]]"),
    (None, &["sample-realtime", "realtime"], Timer("SAMPLING_REALTIME", TIMING), "Sample waiting threads too: [FREQ [DELAY [THREADS...]]]"),
    (None, &["sample-overflow"], Timer("SAMPLING_OVERFLOW", ["EVENT", "FREQ"]), "Sample at an event: [EVENT [PERIOD [THREADS...]]]"),
    (Some('t'), &["tids"], List("SAMPLING_TIDS", ","), "The threads to sample, numbered from 0 as they start"),
    (Some('i'), &["inlines"], Switch(&["SAMPLING_INCLUDE_INLINES"]), "Give inlined functions rows in sampled profiles"),
    (Some('H'), &["host"], Switch(&["USE_PROCESS_SAMPLING"]), "Sample memory use and CPU load"),
    (Some('D'), &["device"], Switch(&["USE_AMD_SMI"]), "Sample the sensors of AMD GPUs"),
    (None, &["gpus"], List("SAMPLING_GPUS", ","), "Which GPUs"),
    (None, &["cpus"], List("SAMPLING_CPUS", ","), "The CPUs whose frequency to sample"),
    (None, &["process-freq"], Value(&["PROCESS_SAMPLING_FREQ"]), "How often each second"),
    (Some('w'), &["wait"], Value(&["TRACE_DELAY", "SAMPLING_DELAY"]), "Seconds before recording begins"),
    (Some('d'), &["duration"], Value(&["TRACE_DURATION", "SAMPLING_DURATION"]), "Seconds that it lasts"),
    (None, &["trace-wait"], Value(&["TRACE_DELAY"]), "--wait, for all but sampling"),
    (None, &["trace-duration"], Value(&["TRACE_DURATION"]), "--duration, for all but sampling"),
    (None, &["trace-periods", "periods"], List("TRACE_PERIODS", " "), "Windows, each DELAY:DURATION[:REPEAT]"),
    (None, &["sampling-wait"], Value(&["SAMPLING_DELAY"]), "--wait, for sampling"),
    (None, &["sampling-duration"], Value(&["SAMPLING_DURATION"]), "--duration, for sampling"),
    (None, &["selected-regions"], List("SELECTED_REGIONS", ","), "Record only inside the ranges of these names"),
    (Some('C'), &["cpu-events"], List("PAPI_EVENTS", ","), "Count these events of the processor in each region"),
    (None, &["rank-filter-output"], Value(&["RANK_FILTER_OUTPUT"]), "The ranks to record, such as 0-3,8"),
    (None, &["rank-filter-logs"], Value(&["RANK_FILTER_LOGS"]), "The ranks that say what they have written"),
    (None, &["rank-filter-id"], Value(&["RANK_FILTER_ID"]), "The variable that holds the rank for those two"),
    (None, &["trace-buffer-size"], Value(&["PERFETTO_BUFFER_SIZE_KB"]), ""),
    (None, &["trace-fill-policy"], Value(&["PERFETTO_FILL_POLICY"]), ""),
    (None, &["monochrome"], Switch(&["MONOCHROME"]), ""),
    (Some('v'), &["verbose", "log-level"], Value(&["VERBOSE"]), ""),
    (None, &["debug"], Refused("debugging output"), ""),
    (None, &["ai-nics"], Refused("counters of network cards"), ""),
    (Some('G'), &["gpu-events"], Refused("GPU counters here: use `gable profile`"), ""),
    (Some('l'), &["launcher"], Refused("launcher matching: put this command after mpirun or srun"), ""),
    (None, &["profile-diff"], Refused("differences here: use `gable compare`"), ""),
    (None, &["process-wait"], Refused("separate window for memory use and load: use --sampling-wait"), ""),
    (None, &["process-duration"], Refused("separate window for memory use and load: use --sampling-duration"), ""),
    (None, &["trace-clock-id"], Refused("other clock for windows than the wall's"), ""),
    (None, &["hsa-interrupt"], Refused("such flag: set HSA_ENABLE_INTERRUPT"), ""),
    (None, &["fork"], Refused("such flag: it always runs the program as a child"), ""),
];

/// A command line.
pub(super) struct Given {
    /// Later ones win.
    pub variables: Entries,
    /// More for the program's environment.
    pub environment: Entries,
    pub overwrite: bool,
    pub task: Task,
}

pub(super) enum Task {
    Launch(Vec<OsString>),
    Print(String),
    /// The variables as a preset, to a file or standard output.
    Export(Option<PathBuf>),
}

/// Whether the parser knows a flag only to say what gable lacks.
#[cfg(test)]
pub fn is_refused(name: &str) -> bool {
    FLAGS.iter().any(|flag| flag.1.contains(&name) && matches!(flag.2, Refused(_)))
}

impl Takes {
    fn mentions(self, part: &str) -> bool {
        let any = |names: &[&str]| names.iter().any(|name| name.contains(part));
        match self {
            Switch(names) | Value(names) | Values(names) => any(names),
            List(name, _) | Timer(name, _) | Group(_, Some((name, _))) => any(&[name]),
            Choices(_, choices) => choices.iter().any(|choice| choice.1.contains(part)),
            Backends(_) | Group(..) => any(&RUNTIMES.map(|runtime| runtime.0)),
            Preset => any(&["PRESET"]),
            Refused(_) => false,
        }
    }
}

fn help_on(topic: &str, tool: Tool) -> anyhow::Result<String> {
    let found = TOPICS.iter().find(|known| known.0.split(' ').any(|name| name == topic));
    let topics = || TOPICS.map(|known| known.0).join(" ");
    let (_, parts) =
        found.ok_or_else(|| usage_error(format!("--help has these topics: {}", topics())))?;
    let others = FLAGS.iter().filter(|flag| !parts.iter().any(|part| flag.2.mentions(part)));
    let mut command =
        others.fold(command(tool), |all, flag| all.mut_arg(flag.1[0], |it| it.hide(true)));
    Ok(command.render_help().to_string())
}

/// Parts letters such as `-PTD`, of which the parser would take the rest for the first one's value.
fn part_switches(words: Vec<OsString>) -> Vec<OsString> {
    let is_switch = |letter| {
        FLAGS.iter().any(|flag| flag.0 == Some(letter) && matches!(flag.2, Switch(_) | Choices(..)))
    };
    let mut has_program = false;
    let part = |word: OsString| {
        has_program |= word == "--";
        let letters = word.to_str().and_then(|word| word.strip_prefix('-')).unwrap_or_default();
        match !has_program && letters.len() > 1 && letters.chars().all(is_switch) {
            true => letters.chars().map(|letter| format!("-{letter}").into()).collect(),
            false => vec![word],
        }
    };
    // Without `--`, nothing tells the program's own flags from these.
    if words.contains(&"--".into()) { words.into_iter().flat_map(part).collect() } else { words }
}

pub fn command(tool: Tool) -> Command {
    let name = if tool == Tool::Run { "rocprof-sys-run" } else { "rocprof-sys-sample" };
    let flags = FLAGS.iter().map(|&(letter, names, takes, help)| {
        let flag = Arg::new(names[0]).short(letter).long(names[0]).visible_aliases(&names[1..]);
        let flag = flag.help(help).hide(help.is_empty()).value_name("VALUE");
        match takes {
            Switch(_) => flag.num_args(0..=1).value_name("BOOL"),
            Value(_) => flag.num_args(1).allow_negative_numbers(true),
            Values(variables) => flag.num_args(1..=variables.len()),
            List("CONFIG_FILE", _) => flag.num_args(0..).action(ArgAction::Append),
            Preset => flag.num_args(1).value_name("NAME"),
            Group(..) => flag.num_args(0..=1).require_equals(true).value_name("LIST"),
            List(..) => flag.num_args(1..).action(ArgAction::Append),
            Backends(_) => flag.num_args(1..).action(ArgAction::Append).value_delimiter(','),
            Choices(_, choices) => {
                let mut words: Vec<_> = choices.iter().map(|choice| choice.0).collect();
                words.dedup();
                let fewest = usize::from(names[0] != "sample");
                flag.num_args(fewest..).value_delimiter(',').value_parser(words)
            }
            Timer(..) | Refused(_) => flag.num_args(0..),
        }
    });
    let overwrite = Arg::new("overwrite").long("overwrite").action(ArgAction::SetTrue);
    let flag = |name: &'static str, help: &'static str| Arg::new(name).long(name).help(help);
    let others = [
        flag("list-presets", "List the presets").action(ArgAction::SetTrue),
        flag("explain", "List the variables of a preset").value_name("NAME"),
        flag("export-config", "Write all settings as a preset, and run nothing")
            .value_name("FILE")
            .num_args(0..=1)
            .require_equals(true),
    ];
    let environment = flag("env", "Set a variable").short('e').value_name("KEY=VALUE");
    let program = Arg::new("PROGRAM").num_args(1..).trailing_var_arg(true);
    let program = program.required_unless_present_any(others.iter().map(Arg::get_id));
    Command::new(name)
        .version(env!("CARGO_PKG_VERSION"))
        .about("gable, with the flags, variables and output of rocprofiler-systems")
        .after_help(format!("Flags beat {PREFIX}* variables, and those beat configuration files."))
        .override_usage(format!("{name} [OPTIONS] -- <PROGRAM>..."))
        .max_term_width(100)
        .args_override_self(true)
        .args(flags)
        .args(others)
        .arg(environment.action(ArgAction::Append).value_parser(parse_variable))
        .arg(overwrite.help("Replace the files of an earlier run"))
        .arg(program.value_parser(value_parser!(OsString)).help("The program and its arguments"))
}

pub(super) fn parse(words: Vec<OsString>, tool: Tool) -> anyhow::Result<Given> {
    if let Some(topic) = words.get(1).and_then(|word| word.to_str()?.strip_prefix("--help=")) {
        let task = Task::Print(help_on(topic, tool)?);
        return Ok(Given { variables: vec![], environment: vec![], overwrite: false, task });
    }
    let matches = command(tool).try_get_matches_from(part_switches(words))?;
    let mut variables = Vec::new();
    if tool == Tool::Sample {
        variables.push(("USE_SAMPLING".to_owned(), "ON".to_owned()));
    }
    for &(_, names, takes, _) in FLAGS.iter().filter(|flag| matches.contains_id(flag.1[0])) {
        let values = matches.get_many::<String>(names[0]).into_iter().flatten();
        let values: Vec<_> = values.map(String::as_str).collect();
        let mut set = |name: &str, value: &str| variables.push((name.to_owned(), value.to_owned()));
        translate(takes, &values, &mut set)
            .map_err(|reason| usage_error(format!("--{}: {reason}", names[0])))?;
    }
    let task = match matches.get_one::<String>("explain") {
        Some(name) => Task::Print(presets::explain(name)?),
        None if matches.get_flag("list-presets") => Task::Print(presets::list()),
        None if matches.contains_id("export-config") => {
            Task::Export(matches.get_one::<String>("export-config").map(PathBuf::from))
        }
        None => Task::Launch(matches.get_many("PROGRAM").into_iter().flatten().cloned().collect()),
    };
    let environment = matches.get_many::<String>("env").into_iter().flatten();
    let environment = environment.filter_map(|entry| entry.split_once('='));
    let environment = environment.map(|(key, value)| (key.into(), value.into())).collect();
    Ok(Given { variables, environment, overwrite: matches.get_flag("overwrite"), task })
}

fn translate(
    takes: Takes,
    values: &[&str],
    set: &mut impl FnMut(&str, &str),
) -> Result<(), String> {
    let state = |on| if on { "ON" } else { "OFF" };
    match takes {
        Switch(names) => {
            let on = values.first().map_or(Some(true), |value| parse_switch(value));
            let on = on.ok_or("give true or false, and put `--` before the program")?;
            names.iter().for_each(|name| set(name, state(on)));
        }
        Value(names) => names.iter().for_each(|name| set(name, values[0])),
        Values(names) => names.iter().zip(values).for_each(|(name, value)| set(name, value)),
        List(name, separator) => set(name, &values.join(separator)),
        Choices(always, choices) => {
            always.inspect(|name| set(name, "ON"));
            let (chosen, others): (Vec<&(_, _)>, _) =
                choices.iter().partition(|choice| values.contains(&choice.0));
            others.iter().filter(|_| !values.is_empty()).for_each(|other| set(other.1, "OFF"));
            chosen.iter().for_each(|choice| set(choice.1, "ON"));
        }
        Timer(name, parts) => {
            [name, "USE_SAMPLING"].into_iter().for_each(|name| set(name, "ON"));
            let names = parts.map(|part| format!("{name}_{part}"));
            names.iter().zip(values).for_each(|(name, value)| set(name, value));
            if let [_, _, threads @ ..] = values {
                set(&format!("{name}_TIDS"), &threads.join(","));
            }
        }
        Backends(on) => {
            for value in values {
                let named = BACKENDS.iter().filter(|backend| [backend.0, "all"].contains(value));
                let count = named.inspect(|backend| set(backend.1, state(on))).count();
                if count == 0 && !(on && *value == "roctx") {
                    let known = BACKENDS.map(|backend| backend.0).join(", ");
                    return Err(format!("gable can switch {known}, not {value:?}"));
                }
            }
        }
        Group(always, Some((name, usual))) => {
            presets::entries(always).iter().for_each(|(name, value)| set(name, value));
            set(name, values.first().unwrap_or(&usual));
        }
        Group(_, None) => {
            for word in values.first().unwrap_or(&"all").to_lowercase().split(',') {
                let named = RUNTIMES.iter().filter(|it| it.1.split(' ').any(|name| name == word));
                if named.inspect(|runtime| set(runtime.0, "ON")).count() == 0 {
                    return Err(format!("give mpi, openmp, kokkos or rccl, not {word:?}"));
                }
            }
        }
        Preset => {
            let entries = presets::read(values[0]).map_err(|error| format!("{error:#}"))?;
            entries.iter().for_each(|(name, value)| set(name, value));
        }
        Refused(what) => return Err(format!("gable has no {what}")),
    }
    Ok(())
}
