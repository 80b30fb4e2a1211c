//! `gable convert`: any trace in other formats.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use clap::{Args, ValueEnum};
use gable_formats::trace::{self, AgentNumbering, CsvLayout, Format, Trace, WriteOptions};
use gable_model::timeline::Source;
use gable_model::{Warning, WarningKind};
use gable_report::names::printable;
use rayon::prelude::*;

use super::input::Selection;
use super::workloads;
use crate::{output, progress, usage_error};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum FormatFlag {
    /// A file for each kind of event
    Csv,
    /// rocprofv3's JSON
    Json,
    /// rocprofv3's SQLite database
    #[value(alias = "db")]
    Rocpd,
    /// For ui.perfetto.dev
    #[value(alias = "perfetto")]
    Pftrace,
    /// Sampled call stacks, one on each line, for flame graph tools
    Folded,
    /// Sampled call stacks, for pprof
    Pprof,
    /// Sampled call stacks, for profiler.firefox.com
    Firefox,
    /// Tables for DuckDB and Spark, with a file for each rank in DIR/kernels, DIR/regions and more
    Parquet,
}

impl From<FormatFlag> for Format {
    fn from(flag: FormatFlag) -> Self {
        match flag {
            FormatFlag::Csv => Self::Csv,
            FormatFlag::Json => Self::Json,
            FormatFlag::Rocpd => Self::Rocpd,
            FormatFlag::Pftrace => Self::Perfetto,
            FormatFlag::Folded => Self::Folded,
            FormatFlag::Pprof => Self::Pprof,
            FormatFlag::Firefox => Self::Firefox,
            FormatFlag::Parquet => Self::Parquet,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum AgentIndex {
    /// Agent 2, counting every agent of the machine
    Absolute,
    /// Agent 2, counting those that the process could see
    Relative,
    /// GPU 0
    TypeRelative,
}

impl From<AgentIndex> for AgentNumbering {
    fn from(flag: AgentIndex) -> Self {
        match flag {
            AgentIndex::Absolute => Self::Absolute,
            AgentIndex::Relative => Self::Relative,
            AgentIndex::TypeRelative => Self::TypeRelative,
        }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Layout {
    /// As `rocpd convert` writes them, with graph ids and all calls in one file
    Rocpd,
    /// As rocprofv3 writes them
    Rocprofv3,
}

/// The flags that `rocpd convert` has too.
#[derive(Args)]
pub struct WriteFlags {
    /// The formats to write
    #[arg(
        short = 'f',
        long = "format",
        alias = "output-format",
        value_name = "FORMAT",
        value_enum
    )]
    #[arg(required = true, num_args = 1.., value_delimiter = ',', ignore_case = true)]
    formats: Vec<FormatFlag>,

    /// Also write statistics by name, as rocprofv3 --stats does
    #[arg(long)]
    stats: bool,

    /// Which tool's CSV files to write
    #[arg(long, value_enum, value_name = "TOOL", default_value_t = Layout::Rocpd)]
    csv_layout: Layout,

    /// How CSV files name agents
    #[arg(short = 'A', long, alias = "agent-index-value", value_name = "INDEX")]
    #[arg(value_enum, default_value_t = AgentIndex::Relative)]
    agent_index: AgentIndex,

    /// Give Perfetto a track for each hardware queue, not for each stream
    #[arg(long)]
    group_by_queue: bool,

    /// Replace files that exist
    #[arg(long)]
    overwrite: bool,
}

#[derive(Args)]
pub struct Flags {
    /// Trace files, or directories to search for them; for Parquet, also counter workloads
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    /// Where to write
    #[arg(short = 'd', long, value_name = "DIR", default_value = ".")]
    output_directory: PathBuf,

    /// What the names of the files begin with
    #[arg(short = 'o', long, value_name = "NAME", default_value = "out")]
    output_file: PathBuf,

    /// Print no warnings
    #[arg(short, long)]
    quiet: bool,

    #[command(flatten)]
    write: WriteFlags,

    #[command(flatten)]
    selection: Selection,
}

pub fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    let prefix = flags.output_directory.join(flags.output_file);
    let Some(parts) = workloads::find(&flags.paths) else {
        return flags.write.convert(&flags.selection.open(&flags.paths)?, &prefix, flags.quiet);
    };
    if flags.write.formats != [FormatFlag::Parquet]
        || flags.write.stats
        || flags.selection != Selection::default()
    {
        return Err(usage_error(format!(
            "{} is a counter workload, which is converted whole and only with -f parquet; \
             `gable analyze` selects from it, and writes CSV and JSON",
            flags.paths[0].display()
        )));
    }
    let written = workloads::convert(parts, &prefix, flags.write.overwrite)?;
    output::warn(if flags.quiet { &[] } else { &written.warnings });
    list(&written.files)
}

fn list(files: &[PathBuf]) -> anyhow::Result<ExitCode> {
    output::to_stdout(|out| {
        files.iter().try_for_each(|path| writeln!(out, "{}", printable(&path.to_string_lossy())))
    })?;
    Ok(ExitCode::SUCCESS)
}

/// One call of the writer.
struct Job<'a> {
    sources: Vec<&'a dyn Source>,
    prefix: PathBuf,
    options: WriteOptions,
}

impl WriteFlags {
    /// Writes the files and prints their names. If one is in the way, none is written.
    pub fn convert(&self, trace: &Trace, prefix: &Path, quiet: bool) -> anyhow::Result<ExitCode> {
        let jobs = self.jobs(trace, prefix);
        jobs.iter().try_for_each(|job| trace::check_free(&job.prefix, &job.options))?;
        let mut warnings = trace.warnings.clone();
        let mut files = Vec::new();
        let done = AtomicUsize::new(0);
        let mut samples = 0;
        let fraction = || done.load(Relaxed) as f64 / jobs.len() as f64;
        let fraction = (jobs.len() > 4).then_some(&fraction as &(dyn Fn() -> f64 + Sync));
        let write = |job: &Job<'_>| {
            trace::write(&job.sources, &job.prefix, &job.options)
                .inspect(|_| _ = done.fetch_add(1, Relaxed))
        };
        let write_all = || jobs.par_iter().map(write).collect::<Vec<_>>();
        for written in progress::shown("Converting", fraction, write_all) {
            let written = written.map_err(anyhow::Error::from_boxed)?;
            files.extend(written.files);
            samples += written.samples;
            warnings.extend(written.warnings);
            if written.lost_records > 0 {
                let message = format!("{} records were lost while recording", written.lost_records);
                warnings.push(Warning::new(WarningKind::MissingData, message));
            }
        }
        let has_no_stacks = |format: &_| matches!(format, FormatFlag::Csv | FormatFlag::Json);
        if samples > 0 && self.formats.iter().all(has_no_stacks) {
            let message = "CSV and JSON have no place for the sampled call stacks; every other \
                           format keeps them";
            warnings.push(Warning::new(WarningKind::MissingData, message));
        }
        let mut seen = HashSet::new();
        warnings.retain(|warning| !quiet && seen.insert(warning.message.clone()));
        output::warn(&warnings);
        list(&files)
    }

    /// Processes share a file, except in the formats that cannot tell them apart.
    fn jobs<'a>(&self, trace: &'a Trace, prefix: &Path) -> Vec<Job<'a>> {
        let is_direct = self.csv_layout == Layout::Rocprofv3;
        let is_apart = |format: &Format| {
            trace.sources.len() > 1
                && (*format == Format::Json || (*format == Format::Csv && is_direct))
        };
        let formats = self.formats.iter().map(|&flag| Format::from(flag));
        let (apart, together): (Vec<_>, Vec<_>) =
            formats.filter(|&format| format != Format::Parquet).partition(is_apart);
        let options = |formats, statistics| WriteOptions {
            formats,
            statistics,
            csv_layout: if is_direct { CsvLayout::Direct } else { CsvLayout::Converted },
            agent_numbering: self.agent_index.into(),
            group_by_queue: self.group_by_queue,
            overwrite: self.overwrite,
        };
        let mut jobs = Vec::new();
        let mut names = HashSet::new();
        for (place, source) in trace.sources.iter().enumerate().filter(|_| !apart.is_empty()) {
            let pid = source.identity().pid;
            let mut prefix = prefix.as_os_str().to_owned();
            prefix.push(if names.insert(pid) {
                format!("_{pid}")
            } else {
                format!("_{pid}-{place}")
            });
            let sources = vec![source.as_ref()];
            let options = options(apart.clone(), false);
            jobs.push(Job { sources, prefix: prefix.into(), options });
        }
        if self.formats.contains(&FormatFlag::Parquet) {
            jobs.extend(by_rank(trace).into_iter().map(|(name, sources)| {
                let options = options(vec![Format::Parquet], false);
                Job { sources, prefix: prefix.with_file_name(name), options }
            }));
        }
        if !together.is_empty() || self.stats {
            let sources = trace.sources.iter().map(AsRef::as_ref).collect();
            jobs.push(Job {
                sources,
                prefix: prefix.to_owned(),
                options: options(together, self.stats),
            });
        }
        jobs
    }
}

/// The processes of each rank under a name for its files. One without a rank goes by its id.
fn by_rank(trace: &Trace) -> BTreeMap<String, Vec<&dyn Source>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for source in &trace.sources {
        let name = match source.identity().rank {
            Some(rank) => format!("rank{rank}"),
            None => format!("process{}", source.identity().pid),
        };
        groups.entry(name).or_default().push(source.as_ref());
    }
    groups
}
