//! Writing any recording in other formats.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use gable_formats::trace::{self, Trace};
pub use gable_formats::trace::{AgentNumbering, CsvLayout, Format, WriteOptions};
use gable_model::{Warning, WarningKind};
use rayon::prelude::*;

use crate::error::{Error, Result, invalid};
use crate::timeline::Timeline;

/// With fewer parts than this, the share that is done says little.
const MANY_PARTS: usize = 5;

/// What a conversion wrote.
#[derive(Clone, Debug, Default)]
pub struct Converted {
    /// The files.
    pub files: Vec<PathBuf>,
    /// How many values of counters they hold as events, as the files of `rocprofv3 --pmc` do.
    pub counter_events: u64,
    /// What was found wrong in the recording, and what the formats had no place for.
    pub warnings: Vec<Warning>,
}

/// Writes files whose names begin with `prefix`. If one is in the way, none is written.
///
/// ```
/// use gable::convert::{Format, WriteOptions};
///
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
/// # let scratch = tempfile::tempdir()?;
/// # let directory = scratch.path();
/// let timeline = gable::Recording::open("examples/h100")?.timeline()?;
/// let options = WriteOptions { formats: vec![Format::Perfetto], ..WriteOptions::default() };
/// let converted = gable::convert(&timeline, &directory.join("h100"), &options)?;
/// assert_eq!(converted.files, [directory.join("h100_results.pftrace")]);
/// # Ok::<(), gable::Error>(())
/// ```
pub fn convert(timeline: &Timeline, prefix: &Path, options: &WriteOptions) -> Result<Converted> {
    let Timeline { trace, progress } = timeline;
    let parts = parts(trace, prefix, options);
    for part in &parts {
        check_one_workload(trace, part)?;
        trace::check_free(&part.prefix, &part.options)?;
    }
    let done = AtomicUsize::new(0);
    let count = parts.len();
    let fraction = || (count >= MANY_PARTS).then(|| done.load(Relaxed) as f64 / count as f64);
    let write = |part: &Part| {
        let written = trace.write(&part.processes, &part.prefix, &part.options);
        written.inspect(|_| _ = done.fetch_add(1, Relaxed))
    };
    let write_all = || parts.par_iter().map(write).collect::<Vec<_>>();

    let mut warnings = trace.warnings.clone();
    let mut files = Vec::new();
    let mut samples = 0;
    let mut counter_events = 0;
    for written in progress.measuring("Converting", &fraction, write_all) {
        let written = written.map_err(Error::from_boxed)?;
        files.extend(written.files);
        samples += written.samples;
        counter_events += written.counters;
        warnings.extend(written.warnings);
        if written.lost_records > 0 {
            let message = format!("{} records were lost while recording", written.lost_records);
            warnings.push(Warning::new(WarningKind::MissingData, message));
        }
    }
    let has_no_stacks = |format: &_| matches!(format, Format::Csv | Format::Json);
    if samples > 0 && options.formats.iter().all(has_no_stacks) {
        warnings.push(Warning::new(WarningKind::MissingData, STACKS_LEFT_OUT));
    }
    let mut seen = HashSet::new();
    warnings.retain(|warning| seen.insert(warning.message.clone()));
    Ok(Converted { files, counter_events, warnings })
}

pub(crate) const STACKS_LEFT_OUT: &str =
    "CSV and JSON have no place for the sampled call stacks; every other format keeps them";

/// One call of the writer.
struct Part {
    /// Places among the trace's sources.
    processes: Vec<usize>,
    prefix: PathBuf,
    options: WriteOptions,
}

/// Parquet's tables are joined by rank, process and dispatch, which two workloads may have in common.
fn check_one_workload(trace: &Trace, part: &Part) -> Result<()> {
    let mut workloads = part.processes.iter().filter_map(|&place| trace.workload_of(place));
    let first = workloads.next().filter(|_| part.options.formats.contains(&Format::Parquet));
    match first.zip(workloads.find(|&other| Some(other) != first)) {
        Some((first, other)) => Err(invalid(format!(
            "the Parquet tables of {} would replace those of {}; convert it with another -d or -o",
            other.display(),
            first.display()
        ))),
        None => Ok(()),
    }
}

/// Processes share a file, except in the formats that cannot tell them apart.
fn parts(trace: &Trace, prefix: &Path, asked: &WriteOptions) -> Vec<Part> {
    let is_direct = asked.csv_layout == CsvLayout::Direct;
    let is_apart = |format: &Format| {
        trace.sources.len() > 1
            && (*format == Format::Json || (*format == Format::Csv && is_direct))
    };
    let formats = asked.formats.iter().copied().filter(|&format| format != Format::Parquet);
    let (apart, together): (Vec<_>, Vec<_>) = formats.partition(is_apart);
    let only = |formats| WriteOptions { formats, statistics: false, ..asked.clone() };
    let mut parts = Vec::new();
    let mut pids = HashSet::new();
    for (place, source) in trace.sources.iter().enumerate().filter(|_| !apart.is_empty()) {
        let pid = source.identity().pid;
        let mut prefix = prefix.as_os_str().to_owned();
        prefix.push(if pids.insert(pid) { format!("_{pid}") } else { format!("_{pid}-{place}") });
        parts.push(Part {
            processes: vec![place],
            prefix: prefix.into(),
            options: only(apart.clone()),
        });
    }
    if asked.formats.contains(&Format::Parquet) {
        parts.extend(by_rank(trace, prefix).into_iter().map(|(name, processes)| Part {
            processes,
            prefix: prefix.with_file_name(name),
            options: only(vec![Format::Parquet]),
        }));
    }
    if !together.is_empty() || asked.statistics {
        parts.push(Part {
            processes: (0..trace.sources.len()).collect(),
            prefix: prefix.to_owned(),
            options: WriteOptions { formats: together, ..asked.clone() },
        });
    }
    parts
}

/// The processes of each rank under a name for its files. Without a rank, a profile goes by the
/// name of `prefix`, and a process of a trace by its id.
fn by_rank(trace: &Trace, prefix: &Path) -> BTreeMap<OsString, Vec<usize>> {
    let of_profile = prefix.file_name().filter(|_| trace.has_counters());
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (place, source) in trace.sources.iter().enumerate() {
        let name = match (source.identity().rank, of_profile) {
            (Some(rank), _) => format!("rank{rank}").into(),
            (None, Some(name)) => name.to_owned(),
            (None, None) => format!("process{}", source.identity().pid).into(),
        };
        groups.entry(name).or_default().push(place);
    }
    groups
}
