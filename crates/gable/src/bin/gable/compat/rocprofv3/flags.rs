//! The flags of rocprofv3.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{ArgAction, Parser};

use crate::errors::usage_error;
use crate::trace::Flags;
use crate::values::allow_boolean;

/// What only ROCm's own tool can do, and so is left to it. A final `*` stands for any ending.
pub const OF_ROCM: [(&[&str], &str); 6] = [
    (
        &["-E", "--extra-counters", "--pmc-groups", "--pmc-group-interval", "--replay-mode"],
        "AMD's counters",
    ),
    (&["--att", "--att-*", "--advanced-thread-trace"], "AMD's thread traces"),
    (&["--pc-sampling*"], "AMD's samples of the program counter"),
    (&["--spm*"], "AMD's counters over time"),
    (
        &["--kfd-*", "--rocshmem-trace", "--hipfile-trace", "--hip-event-trace"],
        "AMD's driver and libraries",
    ),
    (
        &[
            "--output-config",
            "--attach-children",
            "--mpi-world-*",
            "--kernel-replay-beta-enabled",
            "--minimum-output-data",
            "--benchmark-mode",
            "--echo",
            "--doctor",
            "--readlink",
            "--realpath",
            "--sdk-soversion",
            "--sdk-version",
            "--suppress-marker-preload",
            "--perfetto-backend",
            "--perfetto-shmem-size-hint",
        ],
        "ROCm's own tool",
    ),
];

/// What a flag of [`OF_ROCM`] is for.
fn purpose_in_rocm(flag: &str) -> Option<&'static str> {
    let names_it =
        |name: &&str| name.strip_suffix('*').map_or(flag == *name, |start| flag.starts_with(start));
    OF_ROCM.iter().find(|(names, _)| names.iter().any(names_it)).map(|(_, purpose)| *purpose)
}

pub fn is_of_rocm(flag: &str) -> bool {
    purpose_in_rocm(flag).is_some()
}

/// The flags before the program, each with the words that follow it.
pub fn split(words: &[OsString]) -> Vec<(String, Vec<OsString>)> {
    let mut flags = Vec::<(_, Vec<_>)>::new();
    for word in words.iter().take_while(|word| *word != "--") {
        match word.to_str().filter(|word| word.starts_with('-')) {
            Some(word) => {
                let (flag, value) =
                    word.split_once('=').map_or((word, None), |(a, b)| (a, Some(b.into())));
                flags.push((flag.to_owned(), Vec::from_iter(value)));
            }
            None => flags.last_mut().into_iter().for_each(|(_, values)| values.push(word.clone())),
        }
    }
    flags
}

pub fn refuse_flags_of_rocm(words: &[OsString]) -> anyhow::Result<()> {
    match split(words).iter().find_map(|(flag, _)| Some((flag, purpose_in_rocm(flag)?))) {
        Some((flag, purpose)) => Err(usage_error(format!(
            "{flag} is for {purpose}, and needs an AMD GPU with ROCm's rocprofv3 on the PATH or under ROCM_PATH"
        ))),
        None => Ok(()),
    }
}

/// gable, with the flags and defaults of rocprofv3.
#[derive(Parser)]
#[command(name = "rocprofv3", version, disable_version_flag = true, max_term_width = 100)]
#[command(mut_arg("pid", |flag| flag.short('p').visible_alias("attach")))]
#[command(mut_arg("command", |flag| flag.required_unless_present("list_avail")))]
#[command(mut_arg("list_avail", allow_boolean), mut_arg("duration", |flag| flag.hide(true)))]
#[command(mut_arg("output_directory", |flag| flag.help("Where to write [default: the current directory]")))]
#[command(mut_arg("output_file", |flag| flag.help("What each process's files begin with [default: %hostname%/%pid%]")))]
pub struct Tool {
    /// Print version
    #[arg(short = 'v', long, action = ArgAction::Version)]
    version: (),

    /// Count these for each kernel. Each further --pmc is a pass of its own
    #[arg(long, value_name = "COUNTER", num_args = 1.., value_delimiter = ',')]
    pub pmc: Vec<String>,

    /// Take counters from a text file, or jobs from YAML or JSON
    #[arg(short, long, value_name = "FILE")]
    pub input: Option<PathBuf>,

    /// List the GPU's counters
    #[arg(short = 'L', long, alias = "list-metrics")]
    pub list_avail: bool,

    /// With --attach, how long to record [default: until Ctrl-C]
    #[arg(long, value_name = "MS", requires = "pid")]
    pub attach_duration_msec: Option<u64>,

    /// With fatal or error, say nothing of a trace that went well
    #[arg(long, value_name = "LEVEL", ignore_case = true)]
    #[arg(value_parser = ["fatal", "error", "warning", "info", "trace", "env", "config"])]
    pub log_level: Option<String>,

    // What these ask for always holds: nothing is discarded for want of a buffer, the program gets
    // no signal handlers, and the files are whole when an attached gable ends.
    #[arg(long, hide = true)]
    perfetto_buffer_size: Option<u64>,
    #[arg(long, hide = true, value_parser = ["discard", "ring_buffer"])]
    perfetto_buffer_fill_policy: Option<String>,
    #[arg(long, hide = true, num_args = 0..=1)]
    disable_signal_handlers: Option<Option<String>>,
    #[arg(long, hide = true, num_args = 0..=1)]
    attach_sync_output: Option<Option<String>>,

    #[command(flatten)]
    pub flags: Flags,
}
