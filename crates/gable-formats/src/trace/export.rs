//! Writing a trace in several formats at once.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use gable_model::timeline::{Activity, AgentKind, Ordered, Source};
use gable_model::{ScanError, Warning, WarningKind};
use rayon::prelude::*;
use uuid::Uuid;

use super::csv::{self, CsvWriter};
use super::error::TraceError;
use super::json::JsonWriter;
use super::otf2::{self, Otf2Writer};
use super::parquet::{self, ParquetWriter};
use super::perfetto::PerfettoWriter;
use super::profile::{CounterRows, Quantify};
use super::rocpd::RocpdWriter;
use super::sources::Trace;
use super::stacks::{FirefoxWriter, FoldedWriter, PprofWriter};
use super::totals::Totals;
use super::write::{Format, Part, WriteOptions, Writer, Written, with_prefix};

const FOLDED_NAME: &str = "stacks.folded";
const PPROF_NAME: &str = "pprof.pb.gz";
const FIREFOX_NAME: &str = "firefox.json.gz";

impl Format {
    /// Whether it has a place for the counters of a profile, and for a kernel of several calls.
    fn keeps_counters(self) -> bool {
        matches!(self, Self::Rocpd | Self::Perfetto | Self::Parquet)
    }

    /// What may follow `PREFIX_` in the names of its files.
    fn file_names(self) -> Vec<String> {
        let name = match self {
            Self::Csv => return csv::trace_names(),
            Self::Json => "results.json",
            Self::Rocpd => "results.db",
            Self::Perfetto => "results.pftrace",
            Self::Otf2 => {
                return ["results.otf2", "results.def", "results"].map(String::from).into();
            }
            Self::Folded => FOLDED_NAME,
            Self::Pprof => PPROF_NAME,
            Self::Firefox => FIREFOX_NAME,
            Self::Parquet => return Vec::new(),
        };
        vec![name.to_owned()]
    }
}

/// Whether a file of this name belongs to a trace in one of rocprofv3's formats.
pub fn is_trace_file(name: &str) -> bool {
    static ENDINGS: LazyLock<Vec<String>> = LazyLock::new(|| {
        let formats = [Format::Csv, Format::Json, Format::Rocpd, Format::Perfetto];
        let names = formats.into_iter().flat_map(Format::file_names).chain(csv::statistics_names());
        names.map(|name| format!("_{name}")).collect()
    });
    ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// The files that [`write`] would replace or mix with its own.
fn existing_files(prefix: &Path, options: &WriteOptions) -> Vec<PathBuf> {
    let mut names = if options.statistics { csv::statistics_names() } else { Vec::new() };
    let mut paths = Vec::new();
    for format in &options.formats {
        names.extend(format.file_names());
        if *format == Format::Parquet {
            paths.extend(parquet::paths(prefix));
        }
    }
    paths.extend(names.iter().map(|name| with_prefix(prefix, name)));
    paths.retain(|path| path.exists());
    paths
}

/// Fails if [`write`] would for a file that exists or a library that does not, so that a caller can know before a long run.
pub fn check_free(prefix: &Path, options: &WriteOptions) -> Result<(), TraceError> {
    if options.formats.contains(&Format::Otf2) {
        let path = with_prefix(prefix, "results.otf2");
        otf2::library().map_err(|reason| TraceError::Write { path, cause: reason.into() })?;
    }
    match existing_files(prefix, options).into_iter().next() {
        Some(path) if !options.overwrite => Err(TraceError::Exists(path)),
        _ => Ok(()),
    }
}

/// Writes `sources` to files whose names are `prefix`, `_` and what the [`Format`] says. Missing
/// directories are made, and a file appears only when it is whole.
///
/// Several processes share each file. rocprofv3 gives each its own, and so should a caller that
/// writes JSON or direct CSV, where readers expect one process.
pub fn write(
    sources: &[&dyn Source],
    prefix: &Path,
    options: &WriteOptions,
) -> Result<Written, ScanError> {
    let inputs: Vec<_> = sources.iter().map(|&source| Input { source, counters: None }).collect();
    write_inputs(&inputs, None, prefix, options)
}

/// One process to write.
struct Input<'a> {
    source: &'a dyn Source,
    counters: Option<&'a CounterRows>,
}

impl Trace {
    /// Does what [`write`] does for the sources at `places` in [`Trace::sources`], and gives the
    /// launches of a profile their counters. It warns of what a format has no place for.
    pub fn write(
        &self,
        places: &[usize],
        prefix: &Path,
        options: &WriteOptions,
    ) -> Result<Written, ScanError> {
        let input = |&place: &usize| {
            let counters = self.counters.get(place).and_then(Option::as_ref);
            Some(Input { source: self.sources.get(place)?.as_ref(), counters })
        };
        let inputs: Option<Vec<_>> = places.iter().map(input).collect();
        let inputs = inputs.ok_or("the trace has no such process")?;
        write_inputs(&inputs, self.quantify.as_deref(), prefix, options)
    }
}

fn write_inputs(
    inputs: &[Input<'_>],
    quantify: Option<&Quantify>,
    prefix: &Path,
    options: &WriteOptions,
) -> Result<Written, ScanError> {
    check_free(prefix, options)?;
    let old_files = existing_files(prefix, options);
    let mut writers = open_writers(prefix, options)?;
    let mut written = Written::default();
    let keeps_counters = options.formats.iter().any(|format| format.keeps_counters());
    for input in inputs {
        let mut trace = input.source.ordered()?;
        let mut rows = input.counters;
        if let Some(rows) = rows.take_if(|_| !options.counter_events.is_empty()) {
            trace = rows.read(None)?.into_events(trace, &options.counter_events)?;
        }
        let wanted = rows.filter(|_| keeps_counters);
        let counters = wanted.map(|rows| rows.read(quantify)).transpose()?;
        for warning in losses(&trace, rows.is_some(), &options.formats)? {
            if !written.warnings.contains(&warning) {
                written.warnings.push(warning);
            }
        }
        let mut totals = if options.statistics { Totals::of(&trace)? } else { Totals::default() };
        if options.counts_every_level {
            totals.count_every_level();
        }
        let part = Part {
            trace: &trace,
            guid: Uuid::now_v7(),
            totals: &totals,
            counters: counters.as_ref(),
        };
        writers.par_iter_mut().try_for_each(|writer| writer.add(&part))?;
        written.totals.merge(&totals);
        written.events += trace.census.events;
        written.lost_records = written.lost_records.saturating_add(trace.process.lost_records);
        written.samples += trace.census.samples;
        written.counters += trace.census.counters;
        if !trace.process.totals.is_empty() {
            let message = "totals of functions are left out, since they have no timeline; keep the \
                           recording for `gable report`";
            written.warnings.push(Warning::new(WarningKind::MissingData, message));
        }
        if let Some(counters) = counters {
            written.warnings.extend(counters.warnings);
        }
        written.warnings.extend(trace.process.warnings);
    }
    for writer in writers {
        written.files.extend(writer.finish()?);
    }
    written.files.extend(csv::write_statistics(&written.totals, prefix)?);
    for path in old_files.iter().filter(|path| !written.files.contains(path)) {
        let message =
            format!("{} is from an earlier trace, and would be read with this one", path.display());
        written.warnings.push(Warning::new(WarningKind::DamagedInput, message));
    }
    Ok(written)
}

/// Says what `formats` have no place for.
fn losses(
    trace: &Ordered,
    has_counters: bool,
    formats: &[Format],
) -> Result<Vec<Warning>, ScanError> {
    let mut messages = Vec::new();
    let census = &trace.census;
    if formats.contains(&Format::Otf2) && (trace.is_sampled() || census.counters > 0) {
        messages
            .push("OTF2 gets the calls, regions, kernels and copies, and no samples or counters");
    }
    if has_counters && !formats.iter().all(|format| format.keeps_counters()) {
        messages.push("only rocpd, Perfetto and Parquet have a place for a profile's counters");
    }
    // Only a CPU's or a profile's kernels stand for several calls, so no other trace is gone through.
    let mut agents = trace.process.agents.values().peekable();
    let is_of_cpu = agents.peek().is_some() && agents.all(|agent| agent.kind == AgentKind::Cpu);
    let lists_kernels = formats.iter().any(|format| matches!(format, Format::Csv | Format::Json));
    if lists_kernels && (has_counters || is_of_cpu) && trace.census.kernels > 0 {
        let mut has_totals = false;
        trace.for_each(|event| {
            has_totals |= matches!(event.activity, Activity::Kernel(kernel) if kernel.calls != 1);
        })?;
        messages.extend(has_totals.then_some(
            "some kernels stand for several calls, which CSV and JSON show as one call, on a CPU with \
             their total time; rocpd, Perfetto and Parquet keep the number",
        ));
    }
    messages.extend((lists_kernels && trace.census.operators > 0).then_some(
        "CSV and JSON have no place for the lines, modules and shapes of operators; rocpd and Perfetto \
         keep them",
    ));
    Ok(messages.into_iter().map(|text| Warning::new(WarningKind::MissingData, text)).collect())
}

fn open_writers(prefix: &Path, options: &WriteOptions) -> Result<Vec<Box<dyn Writer>>, ScanError> {
    let results = |extension| with_prefix(prefix, &format!("results.{extension}"));
    let open = |format: &Format| -> Result<Box<dyn Writer>, ScanError> {
        Ok(match format {
            Format::Csv => Box::new(CsvWriter::new(prefix, options)),
            Format::Json => Box::new(JsonWriter::create(results("json"))?),
            Format::Rocpd => Box::new(RocpdWriter::create(results("db"))?),
            Format::Perfetto => Box::new(PerfettoWriter::create(results("pftrace"), options)?),
            Format::Otf2 => Box::new(Otf2Writer::create(with_prefix(prefix, "results"))?),
            Format::Folded => Box::new(FoldedWriter::new(with_prefix(prefix, FOLDED_NAME))),
            Format::Pprof => Box::new(PprofWriter::new(with_prefix(prefix, PPROF_NAME))),
            Format::Firefox => Box::new(FirefoxWriter::new(with_prefix(prefix, FIREFOX_NAME))),
            Format::Parquet => Box::new(ParquetWriter::create(prefix)?),
        })
    };
    options.formats.iter().collect::<BTreeSet<_>>().into_iter().map(open).collect()
}
