//! The ranks of a job that was profiled.

use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The detail of a job's workload that lists the ranks whose dispatches it has.
pub const POOLED_DETAIL: &str = "pooled";
/// A sentence lists no more ranges of ranks than this.
const MOST_RANGES: usize = 12;

/// What a rank's workload says of its place in a job, and of its run. What is unknown is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RankRecord {
    /// Its number.
    pub rank: u32,
    /// How many ranks the job had.
    pub size: Option<u32>,
    /// The name of its machine.
    pub machine: Option<String>,
    /// How many of the ranks were on that machine.
    pub ranks_on_machine: Option<u32>,
    /// What the launcher called this launch.
    pub launch: Option<String>,
    /// Its time from `MPI_Init` to `MPI_Finalize` or, without those, all of it.
    pub duration_ns: Option<u64>,
    /// The part of that spent waiting in MPI.
    pub waiting_ns: Option<u64>,
    /// What went wrong with it, to follow "rank 3".
    pub failure: Option<String>,
}

/// One rank that has a workload.
#[derive(Clone, Debug)]
pub struct RankTimes {
    /// Which it is.
    pub record: RankRecord,
    /// The total time of each of its kernels, if that is known.
    pub kernels: Vec<(Arc<str>, Option<u64>)>,
}

/// The ranks whose workloads were opened as one.
#[derive(Clone, Debug)]
pub struct Ranks {
    /// How many the job had; if none says, up to the highest that was found.
    pub size: u32,
    /// Whether they are of more than one job.
    pub is_mixed: bool,
    /// In order.
    pub present: Vec<RankTimes>,
    /// Those that were asked for, and have no workload that can be read.
    pub missing: Vec<RangeInclusive<u32>>,
}

/// The runs of consecutive numbers among `ranks`, which rise.
pub fn ranges(ranks: &[u32]) -> Vec<RangeInclusive<u32>> {
    ranks.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..=run[run.len() - 1]).collect()
}

/// The ranks below `size` that are not among `ranks`, which rise.
pub fn gaps(ranks: &[u32], size: u32) -> Vec<RangeInclusive<u32>> {
    let starts = [0].into_iter().chain(ranks.iter().map(|rank| rank.saturating_add(1)));
    let gaps = starts.zip(ranks.iter().copied().chain([size]));
    gaps.filter(|(from, to)| from < to).map(|(from, to)| from..=to - 1).collect()
}

/// Such as `rank 2` or `ranks 0-1, 3`.
pub fn listed(ranges: &[RangeInclusive<u32>]) -> String {
    let text = |range: &RangeInclusive<u32>| match (range.start(), range.end()) {
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("{first}-{last}"),
    };
    let texts: Vec<_> = ranges.iter().take(MOST_RANGES).map(text).collect();
    let is_one = matches!(ranges, [range] if range.start() == range.end());
    let more = if ranges.len() > MOST_RANGES { " and more" } else { "" };
    format!("{} {}{more}", if is_one { "rank" } else { "ranks" }, texts.join(", "))
}

/// Says that `ranks`, which rise, each did something: `each of ranks 0-2 exited with status 7`.
pub fn sentence(ranks: &[u32], what: &str) -> String {
    format!("{}{} {what}", if ranks.len() > 1 { "each of " } else { "" }, listed(&ranges(ranks)))
}
