//! Finding the ranks in a job's directory.

use std::path::{Path, PathBuf};

use gable_model::job::RankRecord;
use rayon::prelude::*;

use super::is_workload;
use super::layout::{Files, entries};
use crate::manifest::RankNote;

/// A name such as `%hostname%/%gpumodel%` puts the ranks this far down.
const DEPTH: usize = 3;
/// A directory with no ranks in this many of its own is not searched further.
const MOST_SEARCHED: usize = 2_000;

/// Where one rank wrote. It may hold no workload.
#[derive(Clone, Debug)]
pub struct RankDirectory {
    /// The directory.
    pub path: PathBuf,
    /// What its manifest says or, failing that, its name.
    pub record: RankRecord,
}

/// The ranks below `root`, in order. None if it is a workload itself, or holds several jobs.
///
/// gable's ranks say what they are. rocprof-compute's are known only by their names, which count
/// from 0.
pub fn rank_directories(root: &Path) -> Vec<RankDirectory> {
    if is_workload(root) || Files::find(root).is_ok_and(|files| !files.is_empty()) {
        return Vec::new();
    }
    let mut level = vec![root.to_owned()];
    for depth in 0..DEPTH {
        let below = level.iter().flat_map(|directory| entries(directory).unwrap_or_default());
        level = below.filter(|path| path.is_dir()).collect();
        let notes: Vec<_> =
            level.par_iter().map(|path| RankNote::read(path).ok().flatten()).collect();
        let is_ours = notes.iter().flatten().any(|note| note.job.is_some());
        let is_theirs =
            depth == 0 && notes.iter().all(Option::is_none) && is_workload(&root.join("0"));
        if is_ours || is_theirs {
            return one_job(level.into_iter().zip(notes).filter_map(rank_directory).collect());
        } else if level.len() > MOST_SEARCHED {
            break;
        }
    }
    Vec::new()
}

fn rank_directory((path, note): (PathBuf, Option<RankNote>)) -> Option<RankDirectory> {
    let by_name = || {
        let rank = path.file_name()?.to_str()?.parse().ok()?;
        Some(RankRecord { rank, ..RankRecord::default() })
    };
    let record = note.and_then(|note| note.job).or_else(by_name)?;
    Some(RankDirectory { path, record })
}

fn one_job(mut ranks: Vec<RankDirectory>) -> Vec<RankDirectory> {
    ranks.sort_by_key(|rank| rank.record.rank);
    let repeats = ranks.array_windows().any(|[a, b]| a.record.rank == b.record.rank);
    if repeats { Vec::new() } else { ranks }
}
