//! Finding the traces among files and directories, whatever their format.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use gable_model::timeline::Source;
use gable_model::{ScanError, Warning, WarningKind};
use rayon::prelude::*;

use super::TraceError;
use super::complete::{complete, recover_graph_launches};
use super::csv::{self, CsvFile};
use super::error::WHAT_IS_READ;
use super::foreign::{self, Foreign};
use super::json::JsonFile;
use super::legacy::LegacySource;
use super::profile::{self, CounterRows, Profiled, Recorded};
use super::raw::{self, RawProcess, TOOL_DIRECTORY};
use super::rework::Reworked;
use super::rocpd::RocpdSource;
use super::sources::Trace;
use crate::delimited::Input;
use crate::sqlite::{self, is_cut};
use crate::workload::{self, OpenOptions};

/// In a directory, only files with these endings are looked at, packed with gzip or not.
const EXTENSIONS: [&str; 6] = [".csv", ".json", ".db", ".sqlite", ".rpd", ".xplane.pb"];
/// These lie beside a better form of the same run, if there is one, and are read only without it.
const LESSER_EXTENSIONS: [&str; 4] = [".pftrace", ".proto", ".perfetto-trace", ".nsys-rep"];
/// A file's format shows within this many bytes.
const TELLING_BYTES: u64 = 64 << 10;

impl Trace {
    /// Opens files and searches directories. A run that is there in several formats counts once.
    /// A file that is no trace is a warning, unless there is nothing else.
    pub fn open(paths: &[impl AsRef<Path>]) -> Result<Self, ScanError> {
        Self::open_with(paths, &OpenOptions::default())
    }

    /// `options` say how the tables of profiles are read, and which of their ranks.
    pub(crate) fn open_with(
        paths: &[impl AsRef<Path>],
        options: &OpenOptions,
    ) -> Result<Self, ScanError> {
        let mut finder = Finder::default();
        for path in paths {
            finder.named(path.as_ref())?;
        }
        finder.open_profiles(options)?;
        finder.finish()
    }
}

/// A format. Of the same run in several, the first is read, as it holds the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Form {
    Raw,
    Rocpd,
    Json,
    LegacyDatabase,
    LegacyJson,
    Csv,
    Foreign,
}

/// The directory and the prefix that the files of one run share.
type FileGroup = (PathBuf, String);

struct Candidate {
    path: PathBuf,
    form: Form,
    source: Box<dyn Source>,
    counters: Option<CounterRows>,
}

#[derive(Default)]
struct Finder {
    visited: BTreeSet<PathBuf>,
    candidates: Vec<Candidate>,
    csv_files: BTreeMap<FileGroup, Vec<CsvFile>>,
    /// The profiles, which are opened together.
    profiles: Vec<PathBuf>,
    /// Why some paths gave nothing.
    refusals: Vec<ScanError>,
    warnings: Vec<Warning>,
}

impl Finder {
    fn named(&mut self, path: &Path) -> Result<(), ScanError> {
        if !path.metadata().map_err(|cause| TraceError::read(path, cause))?.is_dir() {
            if workload::is_table(path) {
                let is_new = self.is_new(path);
                self.profiles.extend(is_new.then(|| path.to_owned()));
                return Ok(());
            }
            let outcome = self.file(path);
            self.refusals.extend(outcome.err());
            return Ok(());
        }
        let before = self.found();
        self.directory(path)?;
        if self.found() == before {
            let reason = format!("holds no trace; {WHAT_IS_READ}");
            self.refusals.push(TraceError::not_a_trace(path, reason).into());
        }
        Ok(())
    }

    fn found(&self) -> usize {
        self.candidates.len() + self.csv_files.len() + self.profiles.len() + self.refusals.len()
    }

    /// Whether this is the first time that a file or directory is met, under any name.
    fn is_new(&mut self, path: &Path) -> bool {
        self.visited.insert(path.canonicalize().unwrap_or_else(|_| path.to_owned()))
    }

    fn directory(&mut self, directory: &Path) -> Result<(), ScanError> {
        if !self.is_new(directory) {
            return Ok(());
        }
        if gable_wire::Recording::is_at(directory) {
            let outcome = self.recording(directory);
            self.refusals.extend(outcome.err());
            return Ok(());
        }
        let entries = directory.read_dir().and_then(|entries| {
            entries.map(|entry| Ok(entry?.path())).collect::<std::io::Result<BTreeSet<_>>>()
        });
        let paths = Vec::from_iter(entries.map_err(|cause| TraceError::read(directory, cause))?);
        if workload::is_profile(&paths) {
            self.profiles.push(directory.to_owned());
            return Ok(());
        }
        // A job leaves thousands of databases, and each takes milliseconds to open.
        let open = |path: &PathBuf| {
            let is_database = plain_name(path).ends_with(".db") && path.is_file();
            is_database.then(|| RocpdSource::open(path).ok())?.filter(|found| !found.is_empty())
        };
        let databases: Vec<_> = paths.par_iter().map(open).collect();
        let has_xplane = paths.iter().any(|path| plain_name(path).ends_with(".xplane.pb"));
        let mut lesser = Vec::new();
        let mut found_here = 0;
        for (path, database) in paths.into_iter().zip(databases) {
            let name = plain_name(&path);
            let before = self.found();
            let outcome = if let Some(sources) = database {
                if self.is_new(&path) {
                    sources.into_iter().for_each(|source| self.add(&path, Form::Rocpd, source));
                }
                Ok(())
            } else if path.is_dir() {
                self.directory(&path)
            } else if is_lesser(&name, has_xplane) {
                lesser.push(path.clone());
                Ok(())
            } else if EXTENSIONS.iter().any(|ending| name.ends_with(ending)) {
                // Other files are expected here. One that is named like a trace should be one.
                let is_named_so = name.ends_with("_trace.csv")
                    || name.ends_with("_results.json")
                    || name.ends_with("results.db")
                    || name.ends_with("trace.json")
                    || name.ends_with(".json") && name.contains("rank");
                self.file(&path).or_else(|error| if is_named_so { Err(error) } else { Ok(()) })
            } else {
                Ok(())
            };
            self.refusals.extend(outcome.err());
            found_here += if path.is_dir() { 0 } else { self.found() - before };
        }
        for path in lesser.iter().filter(|_| found_here == 0) {
            let outcome = self.file(path);
            self.refusals.extend(outcome.err());
        }
        Ok(())
    }

    fn recording(&mut self, directory: &Path) -> Result<(), ScanError> {
        let processes = RawProcess::open_all(directory)?;
        let of_tool = directory.join(TOOL_DIRECTORY);
        let mut driven = Vec::new();
        if of_tool.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            match Trace::open(&[of_tool]) {
                Ok(trace) => {
                    driven = trace.sources;
                    self.warnings.extend(trace.warnings);
                }
                Err(error) => self.refusals.push(error),
            }
        }
        let candidate = |source| Candidate {
            path: directory.to_owned(),
            form: Form::Raw,
            source,
            counters: None,
        };
        self.candidates.extend(raw::join(processes, driven).into_iter().map(candidate));
        Ok(())
    }

    fn file(&mut self, path: &Path) -> Result<(), ScanError> {
        if !self.is_new(path) {
            return Ok(());
        }
        let mut start = Vec::new();
        let read =
            Input::open(path).and_then(|it| it.text.take(TELLING_BYTES).read_to_end(&mut start));
        if let (Err(cause), true) = (read, start.is_empty()) {
            return Err(TraceError::read(path, cause).into());
        }
        let is_of_rocprof = memchr::memmem::find(&start, b"\"BeginNs\"").is_some();
        let foreign = if start.starts_with(&sqlite::MAGIC) {
            foreign::open_database(path)?
        } else {
            foreign::open_binary(path, &start[..start.len().min(256)])?
        };
        if let Some(sources) = foreign {
            self.add_foreign(path, sources);
        } else if start.starts_with(&sqlite::MAGIC) {
            let sources = RocpdSource::open(path).map_err(|cause| TraceError::read(path, cause))?;
            if sources.is_empty() {
                self.add(path, Form::LegacyDatabase, LegacySource::database(path)?);
            }
            sources.into_iter().for_each(|source| self.add(path, Form::Rocpd, source));
        } else if start.trim_ascii_start().starts_with(b"{") {
            match JsonFile::open(path)? {
                JsonFile::Rocprofv3(source) => self.add(path, Form::Json, source),
                JsonFile::Chrome if is_of_rocprof => {
                    self.add(path, Form::LegacyJson, LegacySource::json(path)?)
                }
                JsonFile::Chrome => self.add_foreign(path, foreign::open_chrome(path)?),
            }
        } else if start
            .trim_ascii_start()
            .strip_prefix(b"[")
            .is_some_and(|it| it.trim_ascii_start().starts_with(b"{"))
        {
            self.add_foreign(path, foreign::open_chrome(path)?);
        } else {
            let files = CsvFile::open(path)?;
            self.csv_files.entry(group_of(path)).or_default().extend(files);
        }
        Ok(())
    }

    /// Their own readers have checked their times.
    fn add_foreign(&mut self, path: &Path, sources: Vec<Foreign>) {
        self.candidates.extend(sources.into_iter().map(|source| Candidate {
            path: path.to_owned(),
            form: Form::Foreign,
            source: Box::new(Reworked { source: Box::new(source), change: recover_graph_launches }),
            counters: None,
        }));
    }

    fn add(&mut self, path: &Path, form: Form, source: impl Source + 'static) {
        let source = Box::new(Reworked { source: Box::new(source), change: complete });
        self.candidates.push(Candidate { path: path.to_owned(), form, source, counters: None });
    }

    fn open_profiles(&mut self, options: &OpenOptions) -> Result<(), ScanError> {
        let open_raw = |raw: &Path| {
            let Trace { sources, warnings, .. } = Trace::open(&[raw])?;
            Ok(Recorded { sources, warnings })
        };
        let open = |path: &PathBuf| {
            let rank = profile::rank_of(path)?;
            if !options.takes_rank(rank.as_ref().map(|record| record.rank)) {
                return Ok(Vec::new());
            }
            profile::open(path, rank.as_ref(), options, open_raw)
        };
        let opened: Vec<_> = self.profiles.par_iter().map(open).collect();
        for (path, opened) in self.profiles.iter().zip(opened) {
            let candidate = |Profiled { source, counters }| Candidate {
                path: path.clone(),
                form: Form::Raw,
                source,
                counters,
            };
            match opened {
                Ok(processes) => self.candidates.extend(processes.into_iter().map(candidate)),
                Err(error) if error.is_fatal() => return Err(error.into()),
                Err(error) => self.refusals.push(error.into()),
            }
        }
        Ok(())
    }

    /// Makes sources of the CSV files, with the descriptions that lie beside them.
    fn gather_csv(&mut self) {
        let runs = std::mem::take(&mut self.csv_files);
        let is_alone =
            self.candidates.is_empty() && runs.values().flatten().all(CsvFile::is_agents);
        for ((directory, prefix), mut files) in runs {
            if files.iter().all(CsvFile::is_agents) {
                let reason =
                    "describes the processors but holds no events; name the trace beside it";
                self.refusals.extend(
                    is_alone.then(|| TraceError::not_a_trace(&files[0].path, reason).into()),
                );
                continue;
            }
            for name in ["agent_info.csv", "lost_records.csv"] {
                let path = directory.join(format!("{prefix}_{name}"));
                if path.is_file() && self.is_new(&path) {
                    files.extend(CsvFile::open(&path).unwrap_or_default());
                }
            }
            for source in csv::sources(&prefix, files) {
                let path = source.files.last().map(|file| file.path.clone()).unwrap_or_default();
                self.add(&path, Form::Csv, source);
            }
        }
    }

    fn finish(mut self) -> Result<Trace, ScanError> {
        self.gather_csv();
        if self.candidates.is_empty() && self.refusals.is_empty() && !self.profiles.is_empty() {
            return Err(workload::Error::Ranks("the recording holds none of those".into()).into());
        }
        if self.candidates.is_empty() {
            return Err(self
                .refusals
                .into_iter()
                .next()
                .unwrap_or_else(|| "no trace was named".into()));
        }
        let unranked = self
            .candidates
            .iter()
            .filter(|it| it.form == Form::Foreign && it.source.identity().rank.is_none());
        let unranked = BTreeSet::from_iter(unranked.map(|it| &it.path));
        if let (Some(first), 2..) = (
            unranked.first(),
            self.candidates.iter().map(|it| &it.path).collect::<BTreeSet<_>>().len(),
        ) {
            let message = format!(
                "{} of the files, such as {}, name no rank, so they are not compared as a job; if they \
                 are PyTorch's, put `rank` and its number in their names",
                unranked.len(),
                first.display()
            );
            self.warnings.push(Warning::new(WarningKind::MissingData, message));
        }
        let skipped =
            |error| Warning::new(WarningKind::DamagedInput, format!("{error}; it was left out"));
        let warnings = self.refusals.into_iter().map(skipped).chain(self.warnings).collect();
        let mut trace = Trace {
            sources: Vec::new(),
            warnings,
            databases: Vec::new(),
            counters: Vec::new(),
            quantify: None,
        };
        for Candidate { path, form, source, counters } in
            without_repeats(self.candidates, &mut trace.warnings)
        {
            trace.databases.push((form == Form::Rocpd && !is_cut(&path)).then_some(path));
            trace.counters.push(counters);
            trace.sources.push(source);
        }
        Ok(trace.on_one_clock())
    }
}

/// Leaves out what is there in a better format too: files of the same run, or of the same process.
fn without_repeats(mut candidates: Vec<Candidate>, warnings: &mut Vec<Warning>) -> Vec<Candidate> {
    candidates.sort_by_key(|candidate| candidate.form);
    let mut runs = HashMap::<FileGroup, (Form, PathBuf)>::default();
    let mut processes = HashMap::<(u32, Option<u32>), (Form, PathBuf)>::default();
    candidates.retain(|Candidate { path, form, source, .. }| {
        let pid = source.identity().pid;
        let this = || (*form, path.clone());
        // Ranks on different machines may have one id. Not every format has the rank.
        let key = (pid, source.identity().rank);
        let without_rank = (pid, None);
        let (best, namesake) = runs.entry(group_of(path)).or_insert_with(this);
        let reason = if best != form {
            if pid == 0 || processes.contains_key(&key) {
                return false;
            }
            format!("it is named as part of the run of {}", namesake.display())
        } else {
            processes.entry(without_rank).or_insert_with(this);
            let (best, twin) = processes.entry(key).or_insert_with(this);
            if pid == 0 || best == form {
                return true;
            }
            format!("it is of process {pid}, like {}", twin.display())
        };
        let message =
            format!("{} was left out: {reason}; name it alone to read it", path.display());
        warnings.push(Warning::new(WarningKind::Repaired, message));
        false
    });
    candidates.sort_by_key(|candidate| candidate.source.identity().rank);
    candidates
}

/// JAX writes a part of its trace as JSON too.
fn is_lesser(name: &str, has_xplane: bool) -> bool {
    LESSER_EXTENSIONS.iter().any(|ending| name.ends_with(ending))
        || has_xplane && name.ends_with(".json")
}

/// The name of a file in lower case, without `.gz`.
fn plain_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    name.trim_end_matches(".gz").to_owned()
}

fn group_of(path: &Path) -> FileGroup {
    let name = plain_name(path);
    let others = ["results.db", "results.json", "results.csv", "hip_trace.csv", "rccl_trace.csv"];
    let mut endings = csv::trace_names().into_iter().chain(others.map(String::from));
    let known = endings.find_map(|ending| name.strip_suffix(&ending));
    let stem = known.or(name.rsplit_once('.').map(|(stem, _)| stem)).unwrap_or(&name);
    // Lower case has the same length, so this is the prefix as it is spelled.
    let spelled = path.file_name().unwrap_or_default().to_string_lossy();
    let prefix = spelled[..stem.len()].trim_end_matches('_').to_owned();
    let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    (directory.unwrap_or(Path::new(".")).to_owned(), prefix)
}
