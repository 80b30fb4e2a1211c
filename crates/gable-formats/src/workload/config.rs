//! `profiling_config.yaml`: the options that a recording was made with.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::multiplex::Multiplexing;
use super::{Error, layout};

const MAX_BYTES: u64 = 1 << 20;

#[derive(Debug, Default)]
pub(super) struct Config {
    pub blocks: Vec<String>,
    pub multiplexing: Option<Multiplexing>,
}

#[derive(Deserialize)]
struct Options<Blocks> {
    filter_blocks: Option<Blocks>,
    iteration_multiplexing: Option<String>,
}

const FILE_NAME: &str = "profiling_config.yaml";

/// Every option that a workload was recorded with, if it says and can be read.
pub fn recorded_options(directory: &Path) -> Option<serde_json::Value> {
    let path = Some(directory.join(FILE_NAME)).filter(|path| path.is_file())?;
    serde_saphyr::from_str(&text(&path).ok()?).ok()
}

fn text(path: &Path) -> Result<String, Error> {
    let mut text = String::new();
    let file = std::fs::File::open(path).map_err(Error::io(path))?;
    file.take(MAX_BYTES + 1).read_to_string(&mut text).map_err(Error::io(path))?;
    if text.len() as u64 > MAX_BYTES {
        return Err(Error::invalid(path, "it is larger than 1 MiB, which is the limit"));
    }
    Ok(text)
}

pub(super) fn read(directory: &Path) -> Result<Config, Error> {
    let path = directory.join(FILE_NAME);
    if !path.is_file() {
        return Ok(Config::default());
    }
    let text = text(&path)?;
    let (blocks, policy) = parse(&text).map_err(|error| {
        let cause = error.to_string();
        Error::invalid(
            &path,
            cause.lines().next().unwrap_or_default().trim_start_matches("error: "),
        )
    })?;
    let multiplexing = policy.map(|policy| Multiplexing {
        by_kernel_only: policy == "kernel",
        planned_sets: planned_sets(directory),
    });
    Ok(Config { blocks, multiplexing })
}

/// Blocks are a list, or up to release 3.2 a map from each to its kind.
fn parse(text: &str) -> Result<(Vec<String>, Option<String>), serde_saphyr::Error> {
    if let Ok(options) = serde_saphyr::from_str::<Options<BTreeMap<String, IgnoredAny>>>(text) {
        let blocks = options.filter_blocks.unwrap_or_default().into_keys();
        let (hardware, panels): (Vec<_>, Vec<_>) =
            blocks.partition(|block| block.starts_with(char::is_uppercase));
        // Hardware blocks, such as `SQ`, feed any number of panels.
        return Ok((
            if hardware.is_empty() { panels } else { vec![] },
            options.iteration_multiplexing,
        ));
    }
    let options = serde_saphyr::from_str::<Options<Vec<String>>>(text)?;
    Ok((options.filter_blocks.unwrap_or_default(), options.iteration_multiplexing))
}

/// Each counter set has a file in `perfmon`, in one form or both.
fn planned_sets(directory: &Path) -> usize {
    let files = layout::entries(&directory.join("perfmon")).unwrap_or_default();
    let names = || files.iter().filter_map(|path| path.file_name()?.to_str());
    let text = names().filter(|name| name.ends_with(".txt")).count();
    text.max(
        names().filter(|name| name.starts_with("pmc_perf_") && name.ends_with(".yaml")).count(),
    )
}
