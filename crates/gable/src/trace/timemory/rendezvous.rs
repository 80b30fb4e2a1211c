//! How the ranks of a job, each with a launcher of its own, come to write one set of files.
//!
//! Each leaves the path of its recording in a shared directory when it is done. Whoever finds all
//! of them there renames that directory, which only one can do, and writes for all. So nobody
//! waits, and no lock is needed.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use gable_formats::whole_file;
use gable_wire::job;

/// One rank's place at the rendezvous.
pub(super) struct Rendezvous {
    directory: PathBuf,
    rank: u32,
    size: u32,
}

impl Rendezvous {
    /// Call it before the program starts. `home` is the same for all ranks. There is no rendezvous
    /// outside a job, or in one that does not tell its size.
    pub fn prepare(home: &Path) -> Option<Self> {
        let (rank, size) = job::rank_among_peers().zip(job::size())?;
        let ids =
            ["SLURM_JOB_ID", "PMIX_NAMESPACE"].map(|id| std::env::var(id).unwrap_or_default());
        let directory = home.join(format!(".gable-ranks-{}", ids.concat().replace('/', "_")));
        // It may be there from a job that failed.
        let _ = fs::remove_file(directory.join(rank.to_string()));
        Some(Self { directory, rank, size })
    }

    /// Hands in a recording. The last rank to do so gets those of all.
    pub fn hand_in(&self, raw: &Path) -> io::Result<Option<Vec<PathBuf>>> {
        let own = self.directory.join(self.rank.to_string());
        whole_file::write(&own, std::path::absolute(raw)?.as_os_str().as_bytes())?;
        let entries = self.directory.read_dir().into_iter().flatten().flatten();
        let ranks = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
        let claimed = self.directory.with_added_extension(self.rank.to_string());
        if ranks.filter(|&rank| rank < self.size).count() < self.size as usize
            || fs::rename(&self.directory, &claimed).is_err()
        {
            return Ok(None);
        }
        let path =
            |rank: u32| Ok(OsString::from_vec(fs::read(claimed.join(rank.to_string()))?).into());
        let all = (0..self.size).map(path).collect::<io::Result<_>>()?;
        fs::remove_dir_all(claimed)?;
        Ok(Some(all))
    }
}
