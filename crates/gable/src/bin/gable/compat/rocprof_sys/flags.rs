//! The flags of `rocprof-sys-run` and `rocprof-sys-sample`. Each stands for some variables.

use std::ffi::OsString;

use clap::{Arg, ArgAction, Command, value_parser};

use super::variables::{PREFIX, parse_switch};
use crate::errors::usage_error;
use Takes::{Backends, Choices, List, Refused, Switch, Timer, Value, Values};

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
const BACKENDS: [(&str, &str); 8] = [
    ("kokkosp", "USE_KOKKOSP"),
    ("mpip", "USE_MPIP"),
    ("ompt", "USE_OMPT"),
    ("amd-smi", "USE_AMD_SMI"),
    ("rocm-smi", "USE_AMD_SMI"),
    ("rocm", "USE_ROCM"),
    ("roctracer", "USE_ROCM"),
    ("rocprofiler", "USE_ROCM"),
];
/// Back ends that gable lacks, and so can exclude but not include.
const ABSENT_BACKENDS: [&str; 4] = ["rcclp", "mutex-locks", "spin-locks", "rw-locks"];

/// The letter, the long names, the values and the help of each flag.
#[rustfmt::skip]
const FLAGS: &[(Option<char>, &[&str], Takes, &str)] = &[
    (Some('o'), &["output"], Values(&["OUTPUT_PATH", "OUTPUT_PREFIX"]), "The output directory, and a prefix for its files"),
    (Some('c'), &["config"], List("CONFIG_FILE", ":"), "Configuration files"),
    (Some('T'), &["trace"], Switch(&["TRACE"]), "Write a Perfetto trace"),
    (Some('P'), &["profile"], Switch(&["PROFILE"]), "Write call-tree profiles"),
    (Some('F'), &["flat-profile"], Switch(&["PROFILE", "FLAT_PROFILE"]), "Write flat profiles"),
    (None, &["output-format"], Choices(None, OUTPUT_FORMATS), "What to write"),
    (None, &["profile-format"], Choices(Some("PROFILE"), PROFILE_FORMATS), "How to give profiles"),
    (None, &["trace-file"], Value(&["PERFETTO_FILE"]), "The name of the Perfetto trace"),
    (Some('I'), &["include"], Backends(true), "Follow kokkosp, ompt, mpip, rocm, amd-smi, or all"),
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
    (None, &["trace-buffer-size"], Value(&["PERFETTO_BUFFER_SIZE_KB"]), ""),
    (None, &["trace-fill-policy"], Value(&["PERFETTO_FILL_POLICY"]), ""),
    (None, &["monochrome"], Switch(&["MONOCHROME"]), ""),
    (Some('v'), &["verbose", "log-level"], Value(&["VERBOSE"]), ""),
    (None, &["debug"], Refused("debugging output"), ""),
    (Some('C'), &["cpu-events"], Refused("PAPI counters"), ""),
    (Some('G'), &["gpu-events"], Refused("GPU counters here: use `gable profile`"), ""),
    (Some('l'), &["launcher"], Refused("launcher matching: put this command after mpirun or srun"), ""),
    (None, &["profile-diff"], Refused("differences here: use `gable compare`"), ""),
    (None, &["process-wait"], Refused("separate window for memory use and load: use --sampling-wait"), ""),
    (None, &["process-duration"], Refused("separate window for memory use and load: use --sampling-duration"), ""),
    (None, &["trace-clock-id"], Refused("other clock for windows than the wall's"), ""),
    (None, &["hsa-interrupt"], Refused("such flag: set HSA_ENABLE_INTERRUPT"), ""),
    (None, &["preset"], Refused("presets: give the flags themselves"), ""),
    (None, &["fork"], Refused("such flag: it always runs the program as a child"), ""),
];

/// A command line.
pub(super) struct Given {
    /// Later ones win.
    pub variables: Vec<(String, String)>,
    pub overwrite: bool,
    pub command: Vec<OsString>,
}

fn command(tool: Tool) -> Command {
    let name = if tool == Tool::Run { "rocprof-sys-run" } else { "rocprof-sys-sample" };
    let flags = FLAGS.iter().map(|&(letter, names, takes, help)| {
        let flag = Arg::new(names[0]).short(letter).long(names[0]).visible_aliases(&names[1..]);
        let flag = flag.help(help).hide(help.is_empty()).value_name("VALUE");
        match takes {
            Switch(_) => flag.num_args(0..=1).value_name("BOOL"),
            Value(_) => flag.num_args(1).allow_negative_numbers(true),
            Values(variables) => flag.num_args(1..=variables.len()),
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
    let program = Arg::new("PROGRAM").num_args(1..).required(true).trailing_var_arg(true);
    Command::new(name)
        .version(env!("CARGO_PKG_VERSION"))
        .about("gable, with the flags, variables and output of rocprofiler-systems")
        .after_help(format!("Flags beat {PREFIX}* variables, and those beat configuration files."))
        .override_usage(format!("{name} [OPTIONS] -- <PROGRAM>..."))
        .max_term_width(100)
        .args_override_self(true)
        .args(flags)
        .arg(overwrite.help("Replace the files of an earlier run"))
        .arg(program.value_parser(value_parser!(OsString)).help("The program and its arguments"))
}

pub(super) fn parse(words: Vec<OsString>, tool: Tool) -> anyhow::Result<Given> {
    let matches = command(tool).try_get_matches_from(words)?;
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
    let command = matches.get_many("PROGRAM").into_iter().flatten().cloned().collect();
    Ok(Given { variables, overwrite: matches.get_flag("overwrite"), command })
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
                let is_met = if on { *value == "roctx" } else { ABSENT_BACKENDS.contains(value) };
                if count == 0 && !is_met {
                    return Err(format!(
                        "gable can switch kokkosp, ompt, mpip, rocm and amd-smi, not {value:?}"
                    ));
                }
            }
        }
        Refused(what) => return Err(format!("gable has no {what}")),
    }
    Ok(())
}
