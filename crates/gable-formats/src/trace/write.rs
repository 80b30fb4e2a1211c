//! What the writers of every format share: their options, their input and their result.

use std::path::{Path, PathBuf};

use gable_model::timeline::{AgentId, Ordered, Process};
use gable_model::{ScanError, Warning};
use uuid::Uuid;

use super::profile::LaunchCounters;
use super::totals::Totals;
use super::vocabulary::AGENT_KINDS;

/// A format that traces can be written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    /// `PREFIX_kernel_trace.csv` and a file for each other section that has events.
    Csv,
    /// `PREFIX_results.json`.
    Json,
    /// `PREFIX_results.db`.
    Rocpd,
    /// `PREFIX_results.pftrace`.
    Perfetto,
    /// `PREFIX_results.otf2`, with `PREFIX_results.def` and the directory `PREFIX_results`.
    Otf2,
    /// `PREFIX_stacks.folded`: sampled call stacks, one on each line.
    Folded,
    /// `PREFIX_pprof.pb.gz`: sampled call stacks, for pprof.
    Pprof,
    /// `PREFIX_firefox.json.gz`: sampled call stacks, for the Firefox Profiler.
    Firefox,
    /// For the prefix `DIR/NAME`, `DIR/kernels/NAME.parquet` and a file in each other table.
    Parquet,
}

/// Which tool's CSV files to write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CsvLayout {
    /// Those of `rocprofv3`, which have no graph data and no sizes of copies.
    #[default]
    Direct,
    /// Those of `rocpd convert`, which have both, and all calls in one file.
    Converted,
}

/// How agents are named in CSV files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AgentNumbering {
    /// `Agent 2`, counting every agent of the machine.
    Absolute,
    /// `Agent 2`, counting those that the process can see.
    #[default]
    Relative,
    /// `GPU 0`.
    TypeRelative,
}

impl AgentNumbering {
    pub(super) fn name(self, process: &Process, id: AgentId) -> String {
        match (self, process.agents.get(&id)) {
            (Self::Absolute, Some(agent)) => format!("Agent {}", agent.node),
            (Self::TypeRelative, Some(agent)) => {
                format!("{} {}", AGENT_KINDS.text(agent.kind), agent.index_in_kind)
            }
            _ => format!("Agent {}", id.0),
        }
    }
}

/// What [`write`](super::write()) writes.
#[derive(Clone, Debug, Default)]
pub struct WriteOptions {
    /// The formats.
    pub formats: Vec<Format>,
    /// Also write `PREFIX_*_stats.csv`, fill the `summary` of JSON, and return the totals.
    pub statistics: bool,
    /// Whether those [count every level](Totals::count_every_level) of a region nested in itself.
    pub counts_every_level: bool,
    /// Which CSV files.
    pub csv_layout: CsvLayout,
    /// How CSV files name agents.
    pub agent_numbering: AgentNumbering,
    /// Give Perfetto a track for each hardware queue, not for each stream.
    pub group_by_queue: bool,
    /// These counters of a profile become events, as they are in rocprofv3's files, and its others are left out.
    pub counter_events: Vec<String>,
    /// Replace files that exist.
    pub overwrite: bool,
}

/// What [`write`](super::write()) did.
#[derive(Debug, Default)]
pub struct Written {
    /// The files.
    pub files: Vec<PathBuf>,
    /// How many events they hold.
    pub events: u64,
    /// How many of those events are sampled call stacks, which CSV and JSON leave out.
    pub samples: u64,
    /// How many are values of a kernel's counters.
    pub counters: u64,
    /// How many records the recorder had dropped.
    pub lost_records: u64,
    /// What the sources warned of.
    pub warnings: Vec<Warning>,
    /// The statistics, if they were asked for.
    pub totals: Totals,
}

/// One process, as the writers get it.
pub(super) struct Part<'a> {
    pub trace: &'a Ordered,
    /// Tells the process from every other, in rocpd and in converted CSV.
    pub guid: Uuid,
    /// Empty unless statistics were asked for.
    pub totals: &'a Totals,
    /// Those of a profile's launches.
    pub counters: Option<&'a LaunchCounters>,
}

/// Writes one format.
pub(super) trait Writer: Send {
    fn add(&mut self, part: &Part<'_>) -> Result<(), ScanError>;
    fn finish(self: Box<Self>) -> Result<Vec<PathBuf>, ScanError>;
}

/// `prefix` + `_` + `name`.
pub(super) fn with_prefix(prefix: &Path, name: &str) -> PathBuf {
    let mut path = prefix.as_os_str().to_owned();
    path.push("_");
    path.push(name);
    path.into()
}
