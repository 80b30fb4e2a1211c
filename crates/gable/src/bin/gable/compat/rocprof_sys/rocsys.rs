//! The name `rocsys`, whose first word picks one of the others.

use std::ffi::OsString;
use std::process::ExitCode;

use super::{attach, avail, causal, flags, instrument, python, run_and_sample};
use crate::errors::usage_error;
use crate::output;

const HELP: &str = "\
gable, with the verbs of rocsys. `rocsys VERB --help` lists the flags of each.

Usage: rocsys [VERB] [OPTIONS] -- <PROGRAM>...

Verbs:
  profile     rocprof-sys-run, which is the default
  instrument  rocprof-sys-instrument
  rewrite     rocprof-sys-instrument -o
  causal      rocprof-sys-causal
  python      rocprof-sys-python
  attach      rocprof-sys-attach
  avail       rocprof-sys-avail
";

pub fn run(mut words: Vec<OsString>) -> anyhow::Result<ExitCode> {
    let first = words.get(1).map_or("-h".into(), |word| word.to_string_lossy().into_owned());
    if !first.starts_with('-') {
        words.remove(1);
    }
    match &*first {
        "-h" | "-?" | "--help" => {
            output::to_stdout(|out| out.write_all(HELP.as_bytes()))?;
            Ok(ExitCode::SUCCESS)
        }
        "instrument" => instrument::run(words),
        "rewrite" => {
            let mut flags =
                words.iter().take_while(|word| *word != "--").map(|it| it.to_string_lossy());
            if !flags.any(|flag| flag.starts_with("-o") || flag.starts_with("--output")) {
                words.insert(1, "-o".into());
            }
            instrument::run(words)
        }
        "causal" => causal::run(words),
        "python" => python::run(words),
        "attach" => attach::run(words),
        "avail" => avail::run(words),
        _ if first == "profile" || first.starts_with('-') => {
            run_and_sample::run(words, flags::Tool::Run)
        }
        _ => Err(usage_error(format!("rocsys has no verb {first:?}; `rocsys --help` lists them"))),
    }
}
