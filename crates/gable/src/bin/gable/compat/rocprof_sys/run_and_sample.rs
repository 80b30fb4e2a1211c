//! The names `rocprof-sys-run` and `rocprof-sys-sample`.

use std::ffi::OsString;
use std::process::ExitCode;

use gable::files;
use gable::runtime::COMPANION_FLAG;

use super::flags::{self, Task, Tool};
use super::variables::Variables;
use super::{companion, launch, presets};
use crate::output;

/// Runs one of them, given its whole command line.
pub fn run(words: Vec<OsString>, tool: Tool) -> anyhow::Result<ExitCode> {
    if words.get(1).is_some_and(|word| word == COMPANION_FLAG) {
        return companion::run(&words[2..]);
    }
    let given = flags::parse(words, tool)?;
    let text = match given.task {
        Task::Launch(command) => {
            let program = gable::program(command)?.with_environment(given.environment);
            return launch::run(&program, given.variables, given.overwrite);
        }
        Task::Print(text) => text,
        Task::Export(path) => {
            let text = presets::export(&Variables::load(given.variables)?.into_all());
            let Some(path) = path else { return print(&text) };
            files::write(&path, text.as_bytes(), given.overwrite)?;
            eprintln!("Wrote {}", path.display());
            return Ok(ExitCode::SUCCESS);
        }
    };
    print(&text)
}

fn print(text: &str) -> anyhow::Result<ExitCode> {
    output::to_stdout(|out| out.write_all(text.as_bytes()))?;
    Ok(ExitCode::SUCCESS)
}
