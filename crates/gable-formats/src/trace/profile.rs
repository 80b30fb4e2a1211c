//! A profile as a trace: what its run for times recorded, and the launches of its counter table.
//!
//! Either may be missing. Workloads of other tools and of earlier releases have only the table.

mod counters;
mod launch_calls;
mod rows;
mod source;
mod table;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gable_model::job::RankRecord;
use gable_model::timeline::{Identity, Source};
use gable_model::{ScanError, Vendor, Warning, WarningCode};

pub use counters::{CounterRows, LaunchCounters, Quantify};
use rows::TableRow;
use source::ProfiledProcess;
use table::{CounterTable, concerns_times};

use crate::manifest::{Manifest, ManifestError, RankNote, TIMELINE_DIRECTORY};
use crate::workload::{self, Error, OpenOptions};

/// What the name of a raw recording begins with until its run has ended.
const UNFINISHED_PREFIX: &str = "gable-raw-";

/// One process, and where its counters are if it has any.
pub struct Profiled {
    pub source: Box<dyn Source>,
    pub counters: Option<CounterRows>,
}

/// The processes of a raw recording, and what was found wrong with it.
pub struct Recorded {
    pub sources: Vec<Box<dyn Source>>,
    pub warnings: Vec<Warning>,
}

/// The raw recording of a profile's run for times, finished or killed.
pub fn timeline_of(directory: &Path) -> Option<PathBuf> {
    let finished = directory.join(TIMELINE_DIRECTORY);
    if finished.exists() {
        return Some(finished);
    }
    let entries = directory.read_dir().ok()?.flatten();
    let unfinished =
        entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(UNFINISHED_PREFIX));
    unfinished.map(|entry| entry.path()).filter(|path| gable_wire::Recording::is_at(path)).min()
}

/// The place of a profile in its job. rocprof-compute's ranks are known by their names.
pub fn rank_of(directory: &Path) -> Result<Option<RankRecord>, Error> {
    let by_name = || {
        let rank = directory.file_name()?.to_str()?.parse().ok()?;
        Some(RankRecord { rank, ..RankRecord::default() })
    };
    match RankNote::read(directory) {
        Ok(Some(note)) => Ok(note.job),
        Err(error @ ManifestError::TooNew(..)) => Err(error.into()),
        _ => Ok(by_name()),
    }
}

/// The processes of the profile at `path`, which is its directory or its table. It is an error if
/// neither part can be read, or if either is of a later version.
pub fn open(
    path: &Path,
    rank: Option<&RankRecord>,
    options: &OpenOptions,
    open_raw: impl Fn(&Path) -> Result<Recorded, ScanError>,
) -> Result<Vec<Profiled>, Error> {
    let mut warnings = Vec::new();
    let recorded = recorded(path, open_raw, &mut warnings)?;
    let mut table =
        CounterTable { path: path.into(), options: options.clone(), is_described: true };
    let read = table.open_somehow().and_then(|workload| {
        let rows = rows::read(&*workload.source);
        Ok((rows.map_err(|cause| Error::invalid(path, cause.to_string()))?, workload))
    });
    let mut by_pid = BTreeMap::<u32, Vec<TableRow>>::new();
    let mut device = None;
    match read {
        Ok((rows, workload)) => {
            let is_new = |warning: &Warning| concerns_times(warning) && !warnings.contains(warning);
            let found: Vec<_> = workload.warnings.into_iter().filter(is_new).collect();
            warnings.extend(found);
            rows.into_iter().for_each(|row| by_pid.entry(row.launch.pid).or_default().push(row));
            // The timeline has these kernels too, and they must not count twice.
            if workload.device.vendor != Vendor::Cpu && !recorded.is_empty() {
                warnings.extend(by_pid.remove(&0).map(|rows| unjoined(path, rows.len())));
            }
            device = Some(Arc::new(workload.device));
        }
        Err(error) if error.is_fatal() || recorded.is_empty() => return Err(error),
        Err(error) => warnings.push(lost_counters(path, &error)),
    }

    let shares = share_out(&mut by_pid, &recorded);
    let others =
        by_pid.into_iter().map(|(pid, rows)| (Identity { pid, ..Identity::default() }, None, rows));
    let vendor = device.as_ref().map(|device| device.vendor);
    let was_serialised = was_serialised(path, vendor, !recorded.is_empty());
    let mut failure = rank.and_then(|rank| rank.failure.clone()).filter(|_| recorded.is_empty());
    let recorded = recorded.into_iter().zip(shares);
    let recorded = recorded.map(|(source, rows)| (source.identity().clone(), Some(source), rows));
    let table = Arc::new(table);
    let profiled = recorded.chain(others).map(|(identity, recorded, rows)| {
        let rows = rows::in_order(rows);
        let counters = CounterRows { table: Arc::clone(&table), rows: Arc::clone(&rows) };
        let process = ProfiledProcess {
            identity: in_job(identity, rank),
            recorded,
            rows,
            device: device.clone(),
            failure: failure.take(),
            was_serialised,
            warnings: std::mem::take(&mut warnings),
        };
        let counters = (!process.rows.is_empty()).then_some(counters);
        Profiled { source: Box::new(process), counters }
    });
    Ok(profiled.collect())
}

/// Takes the rows of each of these processes, which are in the order of their starts.
fn share_out(
    by_pid: &mut BTreeMap<u32, Vec<TableRow>>,
    processes: &[Box<dyn Source>],
) -> Vec<Vec<TableRow>> {
    let mut shares = Vec::<Vec<TableRow>>::new();
    let mut holders = BTreeMap::new();
    for (place, process) in processes.iter().enumerate() {
        let pid = process.identity().pid;
        let share = match holders.insert(pid, place).map(|earlier| &mut shares[earlier]) {
            None => by_pid.remove(&pid).unwrap_or_default(),
            Some(rows) if rows.is_empty() => Vec::new(),
            // The id was used again. Whatever spoils this scan is reported by the next.
            Some(rows) => {
                let start_ns = process.scan(&mut |_, _| Ok(())).ok().and_then(|it| it.start_ns);
                let is_later = |row: &mut TableRow| start_ns.is_some_and(|ns| ns <= row.start_ns);
                rows.extract_if(.., is_later).collect()
            }
        };
        shares.push(share);
    }
    shares
}

/// The processes of the run for times; none if it was not kept, or cannot be read.
fn recorded(
    directory: &Path,
    open_raw: impl Fn(&Path) -> Result<Recorded, ScanError>,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Box<dyn Source>>, Error> {
    let Some(timeline) = timeline_of(directory) else { return Ok(Vec::new()) };
    if timeline.ends_with(TIMELINE_DIRECTORY)
        && let Some(warning) = workload::check_timeline(directory)?
    {
        warnings.push(warning);
        return Ok(Vec::new());
    }
    match open_raw(&timeline) {
        Ok(recorded) => {
            warnings.extend(recorded.warnings);
            Ok(recorded.sources)
        }
        Err(error) => {
            warnings.push(workload::lost_timeline(&error));
            Ok(Vec::new())
        }
    }
}

/// Whether counting held the GPU up between kernels, at moments that the recording does not mark.
fn was_serialised(directory: &Path, vendor: Option<Vendor>, has_timeline: bool) -> bool {
    let Ok(Some(Manifest { device, passes, .. })) = Manifest::read(directory) else {
        return !has_timeline && vendor != Some(Vendor::Cpu);
    };
    let has_counted = passes.first().is_some_and(|first| !first.counters.is_empty());
    match device.vendor {
        Vendor::Amd => has_counted,
        // The timeline of a single run has gable's own holds.
        Vendor::Nvidia => !has_timeline && (has_counted || passes.len() == 1),
        Vendor::Cpu => false,
    }
}

fn in_job(mut identity: Identity, rank: Option<&RankRecord>) -> Identity {
    if let Some(record) = rank {
        identity.rank = Some(record.rank);
        identity.job_size = record.size.or(identity.job_size);
        if identity.hostname.is_empty() {
            identity.hostname = record.machine.clone().unwrap_or_default();
        }
    }
    identity
}

/// Says that a profile has only its timeline.
pub fn lost_counters(path: &Path, cause: &Error) -> Warning {
    if let Some(reason) = why_never_counted(path) {
        return reason;
    }
    let message = match cause {
        Error::EmptyRun(_) | Error::NotAWorkload { .. } => format!(
            "{} has no counters: {} is missing or has no rows. Restore it, or profile again",
            path.display(),
            crate::counter_table::FILE_NAME
        ),
        _ => format!("the counters of {} are left out: {cause}", path.display()),
    };
    Warning::of(WarningCode::LostCounters, message)
}

/// Why a profile never had a table of counters, if it tells.
fn why_never_counted(directory: &Path) -> Option<Warning> {
    if let Ok(Some(manifest)) = Manifest::read(directory) {
        return manifest.warnings.into_iter().find(|it| it.code == WarningCode::TimelineOnly);
    }
    let is_under_way = !timeline_of(directory)?.ends_with(TIMELINE_DIRECTORY);
    let reason = match RankNote::read(directory).ok()? {
        Some(note) => format!("the rank {}", note.job?.failure?),
        None if is_under_way => "its gable was killed, or is still running".to_owned(),
        None => return None,
    };
    let message = format!("{} has only a timeline: {reason}", directory.display());
    Some(Warning::of(WarningCode::TimelineOnly, message))
}

fn unjoined(path: &Path, rows: usize) -> Warning {
    let message = format!(
        "{rows} rows of counters in {} have no PID or Launch_ID, so they are not joined to the \
         timeline",
        path.display()
    );
    Warning::of(WarningCode::UnjoinedRows, message)
}
