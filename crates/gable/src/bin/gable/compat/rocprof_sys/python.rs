//! The name `rocprof-sys-python`, which runs the package `rocprofsys` under a launcher.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Context;
use gable::files;
use gable::runtime::PYTHON_PACKAGE;

use super::config_file::PREFIX;
use super::launch;
use super::omnitrace::as_omnitrace;

pub fn run(words: Vec<OsString>) -> anyhow::Result<ExitCode> {
    let packages = tempfile::tempdir().context("cannot make a temporary directory; set TMPDIR")?;
    for (name, text) in PYTHON_PACKAGE {
        files::write(&packages.path().join("rocprofsys").join(name), text.as_bytes(), false)?;
    }
    for (name, text) in as_omnitrace(&PYTHON_PACKAGE) {
        files::write(&packages.path().join("omnitrace").join(name), text.as_bytes(), false)?;
    }
    let earlier = std::env::var("PYTHONPATH").ok().filter(|path| !path.is_empty());
    let paths = Vec::from_iter([packages.path().display().to_string()].into_iter().chain(earlier));
    let mut environment = vec![("PYTHONPATH".to_owned(), paths.join(":"))];

    let flags = words[1..].iter().take_while(|word| *word != "--");
    let flags = Vec::from_iter(flags.map(|word| word.to_string_lossy()));
    let config = flags.array_windows().find(|[flag, _]| flag == "-c" || flag == "--config");
    let joined = || flags.iter().find_map(|flag| flag.strip_prefix("--config="));
    let config = config.map(|[_, path]| &**path).or_else(joined);
    environment.extend(config.map(|path| (format!("{PREFIX}CONFIG_FILE"), path.to_owned())));

    let python = std::env::var_os("PYTHON_EXECUTABLE").unwrap_or("python3".into());
    let command = [python, "-m".into(), "rocprofsys".into()].into_iter();
    let program = gable::program(command.chain(words[1..].iter().cloned()))?;
    let program = program.with_environment(environment);
    if flags.first().is_none_or(|flag| flag == "-h" || flag == "--help") && words.len() <= 2 {
        return Ok(ExitCode::from(program.command().status()?.code().unwrap_or(1) as u8));
    }
    launch::run(&program, Vec::new(), false)
}
