//! `gable trace` under the name `rocprofv3`.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{ArgAction, Parser};
use gable::trace::Domain;

use crate::errors::usage_error;
use crate::trace::{self, Flags};

const COUNTERS: &str = "counters come from `gable profile`";
const HARDWARE: &str = "use ROCm's own rocprofv3 for it";

/// What gable cannot honour, and what to do instead. A final `*` stands for any ending.
const REFUSED: [(&[&str], &str); 6] = [
    (
        &[
            "--pmc",
            "-E",
            "--extra-counters",
            "-L",
            "--list-avail",
            "--list-metrics",
            "--replay-mode",
        ],
        COUNTERS,
    ),
    (&["-i", "--input"], "give its options as flags; counters come from `gable profile`"),
    (&["-p", "--pid", "--attach*"], "use `gable trace --pid`"),
    (&["--att*", "--advanced-thread-trace", "--pc-sampling-*", "--spm*"], HARDWARE),
    (&["--kfd-*", "--rocshmem-trace", "--hipfile-trace", "--hip-event-trace"], HARDWARE),
    (
        &[
            "--output-config",
            "--minimum-output-data",
            "--perfetto-backend",
            "--perfetto-shmem-size-hint",
        ],
        "leave it out",
    ),
];

/// gable, with the flags and defaults of rocprofv3.
#[derive(Parser)]
#[command(name = "rocprofv3", version, disable_version_flag = true, max_term_width = 100)]
#[command(mut_arg("pid", |flag| flag.hide(true)), mut_arg("duration", |flag| flag.hide(true)))]
#[command(mut_arg("output_directory", |flag| flag.help("Where to write [default: the current directory]")))]
#[command(mut_arg("output_file", |flag| flag.help("What each process's files begin with [default: %hostname%/%pid%]")))]
struct Tool {
    /// Print version
    #[arg(short = 'v', long, action = ArgAction::Version)]
    version: (),

    /// With fatal or error, say nothing of a trace that went well
    #[arg(long, value_name = "LEVEL", ignore_case = true)]
    #[arg(value_parser = ["fatal", "error", "warning", "info", "trace", "env", "config"])]
    log_level: Option<String>,

    // What these three ask for always holds: nothing is discarded for want of a buffer, and the
    // program gets no signal handlers.
    #[arg(long, hide = true)]
    perfetto_buffer_size: Option<u64>,
    #[arg(long, hide = true, value_parser = ["discard", "ring_buffer"])]
    perfetto_buffer_fill_policy: Option<String>,
    #[arg(long, hide = true, num_args = 0..=1)]
    disable_signal_handlers: Option<Option<String>>,

    #[command(flatten)]
    flags: Flags,
}

pub fn run(words: Vec<OsString>) -> anyhow::Result<ExitCode> {
    for word in words.iter().take_while(|word| *word != "--").filter_map(|word| word.to_str()) {
        let flag = word.split_once('=').map_or(word, |(flag, _)| flag);
        let names_it = |name: &&str| {
            name.strip_suffix('*').map_or(flag == *name, |start| flag.starts_with(start))
        };
        if let Some((_, advice)) = REFUSED.iter().find(|(names, _)| names.iter().any(names_it)) {
            return Err(usage_error(format!(
                "gable's rocprofv3 does not support {flag}: {advice}"
            )));
        }
    }
    let Tool { mut flags, log_level, .. } = Tool::try_parse_from(words)?;
    flags.quiet |=
        log_level.is_some_and(|level| ["fatal", "error"].contains(&&*level.to_lowercase()));
    let usual =
        |variable, default: &str| std::env::var_os(variable).unwrap_or(default.into()).into();
    let mut settings = flags.settings()?;
    settings.directory.get_or_insert_with(|| usual("ROCPROF_OUTPUT_PATH", "."));
    settings.prefix.get_or_insert_with(|| usual("ROCPROF_OUTPUT_FILE_NAME", "%hostname%/%pid%"));
    settings.shares_directory = true;
    settings.files.counts_every_level = true;
    if !settings.domains.required.contains(&Domain::Torch) {
        settings.domains.without.insert(Domain::Torch);
    }
    settings.rocm_alone = true;
    trace::run(&flags, &settings)
}
