//! `gable convert`: any recording in other formats.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use gable::convert::{AgentNumbering, CsvLayout, Format, WriteOptions};
use gable::document::printable;
use gable::timeline::Timeline;

use crate::output;
use crate::window::WindowFlags;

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
    /// For Vampir; it needs the OTF2 library
    Otf2,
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
            FormatFlag::Otf2 => Self::Otf2,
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
    /// Profiles, traces, or directories to search for them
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
    window: WindowFlags,
}

pub fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    let prefix = flags.output_directory.join(flags.output_file);
    flags.write.convert(&flags.window.open(&flags.paths)?, &prefix, flags.quiet)
}

impl WriteFlags {
    /// Writes the files and prints their names.
    pub fn convert(
        &self,
        timeline: &Timeline,
        prefix: &Path,
        quiet: bool,
    ) -> anyhow::Result<ExitCode> {
        let options = WriteOptions {
            counter_events: Vec::new(),
            formats: self.formats.iter().map(|&flag| flag.into()).collect(),
            statistics: self.stats,
            counts_every_level: false,
            csv_layout: match self.csv_layout {
                Layout::Rocpd => CsvLayout::Converted,
                Layout::Rocprofv3 => CsvLayout::Direct,
            },
            agent_numbering: self.agent_index.into(),
            group_by_queue: self.group_by_queue,
            overwrite: self.overwrite,
        };
        let converted = gable::convert(timeline, prefix, &options)?;
        if !quiet {
            output::warn(&converted.warnings);
        }
        output::to_stdout(|out| {
            let mut files = converted.files.iter();
            files.try_for_each(|path| writeln!(out, "{}", printable(&path.to_string_lossy())))
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
