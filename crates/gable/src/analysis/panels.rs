//! Users' own panels and rules, from `--config-dir`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use gable_metrics::{Catalogue, Source};

/// rocprof-compute's largest panel file is under 100 kB.
const MAX_FILE_BYTES: u64 = 4 << 20;

/// The metrics and rules of an architecture such as `sm_90`, with the user's own from the files of
/// `directory` and of its subdirectory for `arch`.
pub fn load_catalogue(arch: &str, directory: Option<&Path>) -> anyhow::Result<Catalogue> {
    let Some(directory) = directory else { return Ok(Catalogue::built_in(arch)?) };
    let mut paths = entries(directory)?;
    let is_for_arch = |path: &&PathBuf| {
        path.is_dir()
            && path
                .file_name()
                .and_then(|name| name.to_str())
                .is_some_and(|name| covers(name, arch))
    };
    if let Some(subdirectory) = paths.iter().find(is_for_arch) {
        // Beside such directories, rocprof-compute keeps YAML files that are not panels.
        let own = entries(subdirectory)?;
        paths.retain(|path| has_extension(path, &["gable"]));
        paths.extend(own);
    }
    let sources = |extensions: &[&str]| {
        let chosen = paths.iter().filter(|path| has_extension(path, extensions));
        chosen
            .map(|path| Ok(Source::new(path.display().to_string(), read(path)?)))
            .collect::<anyhow::Result<Vec<_>>>()
    };
    let own = sources(&["gable"])?;
    let yaml = sources(&["yaml", "yml"])?;
    ensure!(
        !own.is_empty() || !yaml.is_empty(),
        "{} has no .gable or .yaml file, and no subdirectory {arch} with any",
        directory.display()
    );
    Ok(Catalogue::extended(arch, &own, &yaml)?)
}

/// A trailing `x` stands for any digit, as in `gfx115x`.
fn covers(name: &str, arch: &str) -> bool {
    name == arch
        || name.len() == arch.len()
            && name.strip_suffix('x').is_some_and(|stem| arch.starts_with(stem))
}

fn entries(directory: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let listed = fs::read_dir(directory)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> =
        listed.with_context(|| format!("cannot read --config-dir {}", directory.display()))?;
    paths.sort();
    Ok(paths)
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| {
        extensions.iter().any(|extension| found.eq_ignore_ascii_case(extension))
    })
}

fn read(path: &Path) -> anyhow::Result<String> {
    let cannot_read = || format!("cannot read {}", path.display());
    let bytes = path.metadata().with_context(cannot_read)?.len();
    ensure!(
        bytes <= MAX_FILE_BYTES,
        "{} is larger than {} MiB; split it",
        path.display(),
        MAX_FILE_BYTES >> 20
    );
    fs::read_to_string(path).with_context(cannot_read)
}

/// For an AMD GPU that gable does not know: one table, with each counter as it was recorded.
pub(crate) fn of_raw_counters(arch: &str, columns: &[String]) -> anyhow::Result<Catalogue> {
    let is_word =
        |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    ensure!(is_word(arch), "{arch:?} is not the name of an architecture");
    let mut text = format!(
        "architecture {arch} is unknown\nfor {arch}\npanel 2 sol \"Counters\"\n\
         table 1 \"Counters of a Dispatch\" columns avg min max\n\
         \"Duration\" = duration\n"
    );
    let is_counter =
        |name: &&String| is_word(name) && name.starts_with(|c: char| c.is_ascii_uppercase());
    text.extend(
        columns
            .iter()
            .filter(is_counter)
            .map(|name| format!("\"{name}\" = {name} unit \"Count\"\n")),
    );
    Ok(Catalogue::extended(arch, &[Source::new("raw counters", text)], &[])?)
}
