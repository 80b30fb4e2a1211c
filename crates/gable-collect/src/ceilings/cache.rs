//! Keeps each device's ceilings between runs, and lets one process at a time measure a device.

use std::fs::{self, DirBuilder};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use gable_formats::whole_file;
use serde::{Deserialize, Serialize};

use super::{Ceiling, Measured, Step};
use crate::runtime::user_cache;

/// Power limits and cooling change without any sign that a key could hold.
const LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
/// The ranks on a machine start within this time. They share any result, since a second measurement
/// would meet the programs of the ranks that have gone ahead.
const START_OF_JOB: Duration = Duration::from_secs(60);
/// A process that was stopped while it measured holds up the others no longer.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const RETRY_INTERVAL: Duration = Duration::from_millis(50);

/// What a cached result must match.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Key {
    device: String,
    conditions: u64,
}

impl Key {
    /// `device` tells the hardware from any other on this host. `conditions` is all else that
    /// the result depends on, such as clocks, the driver and the benchmarks' code.
    pub fn new(device: &str, conditions: impl Hash) -> Self {
        let host = rustix::system::uname();
        Self {
            device: format!("{} {device}", host.nodename().to_string_lossy()),
            conditions: hash((env!("CARGO_PKG_VERSION"), host.release(), conditions)),
        }
    }

    fn file(&self, directory: &Path) -> PathBuf {
        directory.join(format!("{:016x}.json", hash(&self.device)))
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[derive(Serialize, Deserialize)]
struct Entry {
    key: Key,
    measured_at: SystemTime,
    ceilings: Vec<Ceiling>,
    failures: Vec<(String, String)>,
    was_shared: Option<bool>,
}

/// The cache. Nothing that is wrong with it stops a measurement.
pub struct Cache {
    /// Tried in this order.
    directories: Vec<PathBuf>,
    reuse: bool,
    may_measure: bool,
    is_in_job: bool,
}

impl Cache {
    /// The user's cache or, where that cannot be written, one in the temporary directory.
    /// Without `reuse` it measures every time, and keeps the result for others.
    pub fn new(reuse: bool) -> Self {
        let user = rustix::process::geteuid().as_raw();
        let temporary = std::env::temp_dir().join(format!("gable-ceilings-{user}"));
        let own = user_cache().map(|cache| cache.join("ceilings"));
        let is_in_job = gable_wire::job::rank_among_peers().is_some();
        Self {
            directories: own.into_iter().chain([temporary]).collect(),
            reuse,
            may_measure: true,
            is_in_job,
        }
    }

    /// One for a device that is in use, which gives no ceilings but those it has.
    pub fn without_measuring() -> Self {
        Self { may_measure: false, ..Self::new(true) }
    }

    /// The ceilings that were kept for `key`, or else those that `measure` gives.
    pub fn get_or_measure<E>(
        &self,
        key: &Key,
        progress: &dyn Fn(Step<'_>),
        measure: impl FnOnce() -> Result<Measured, E>,
    ) -> Result<Measured, E> {
        let measure = || match self.may_measure {
            true => measure(),
            false => {
                let cause = "that would disturb the process; run `gable profile --bench-only` once while the device is idle";
                let failures = vec![(String::new(), cause.to_owned())];
                Ok(Measured { ceilings: Vec::new(), failures, was_shared: None, is_cached: false })
            }
        };
        let Some(directory) = self.directories.iter().find(|it| prepare(it).is_ok()) else {
            return measure();
        };
        let _turn = wait_for_turn(directory, key, progress);
        if let Some(kept) = self.read(directory, key) {
            return Ok(kept);
        }
        let measured = measure()?;
        if self.is_in_job || measured.warnings().is_empty() {
            let _ = store(directory, key, &measured);
        }
        Ok(measured)
    }

    fn read(&self, directory: &Path, key: &Key) -> Option<Measured> {
        let entry: Entry = serde_json::from_slice(&fs::read(key.file(directory)).ok()?).ok()?;
        let Entry { measured_at, ceilings, failures, was_shared, .. } = entry;
        let kept = Measured { ceilings, failures, was_shared, is_cached: true };
        let lifetime = match self.reuse && kept.warnings().is_empty() {
            true => LIFETIME,
            false => self.is_in_job.then_some(START_OF_JOB)?,
        };
        (entry.key == *key && measured_at.elapsed().ok()? < lifetime).then_some(kept)
    }
}

/// Fails unless the directory is this user's, and can be written.
fn prepare(directory: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    // Another user could have made it first, in the temporary directory.
    if directory.symlink_metadata()?.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    tempfile::tempfile_in(directory).map(drop)
}

/// Waits for this process's turn at the device, which lasts as long as the socket. That has a name on
/// this machine and no file, because a home directory may be on a network and have no locks.
fn wait_for_turn(
    directory: &Path,
    key: &Key,
    progress: &dyn Fn(Step<'_>),
) -> io::Result<UnixDatagram> {
    let name = SocketAddr::from_abstract_name(format!(
        "gable-ceilings-{:016x}",
        hash(key.file(directory))
    ))?;
    let is_taken = |turn: &io::Result<_>| {
        turn.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse)
    };
    let mut turn = UnixDatagram::bind_addr(&name);
    let start = Instant::now();
    if is_taken(&turn) {
        progress(Step::Waiting);
    }
    while is_taken(&turn) && start.elapsed() < LONGEST_WAIT {
        std::thread::sleep(RETRY_INTERVAL);
        turn = UnixDatagram::bind_addr(&name);
    }
    turn
}

fn store(directory: &Path, key: &Key, measured: &Measured) -> io::Result<()> {
    let Measured { ceilings, failures, was_shared, .. } = measured.clone();
    let entry =
        Entry { key: key.clone(), measured_at: SystemTime::now(), ceilings, failures, was_shared };
    whole_file::write(&key.file(directory), &serde_json::to_vec(&entry)?)
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    fn cache_in(directories: &[&Path]) -> Cache {
        Cache {
            may_measure: true,
            directories: directories.iter().map(|it| it.to_path_buf()).collect(),
            reuse: true,
            is_in_job: false,
        }
    }

    fn sampled(rates: &[f64]) -> Measured {
        let ceilings = Vec::from_iter(Ceiling::of_samples("HBMBw", rates.iter().copied()));
        Measured { ceilings, ..Measured::default() }
    }

    /// The roof that the cache gives, where a new measurement would give `fresh`.
    fn roof(cache: &Cache, key: &Key, fresh: Measured) -> f64 {
        let Ok(measured) = cache.get_or_measure(key, &|_| (), || Ok::<_, Infallible>(fresh));
        measured.ceilings[0].best
    }

    #[test]
    fn an_entry_serves_only_its_own_device_and_conditions() {
        let directory = tempfile::tempdir().unwrap();
        let cache = cache_in(&[directory.path()]);
        let key = Key::new("GPU 0", "driver 1");
        assert_eq!(roof(&cache, &key, sampled(&[1.0])), 1.0);
        assert_eq!(roof(&cache, &Key::new("GPU 1", "driver 1"), sampled(&[2.0])), 2.0);
        assert_eq!(roof(&cache, &key, sampled(&[3.0])), 1.0);
        let afresh = Cache { reuse: false, ..cache_in(&[directory.path()]) };
        assert_eq!(roof(&afresh, &key, sampled(&[4.0])), 4.0);
        assert_eq!(roof(&cache, &key, sampled(&[5.0])), 4.0);
        assert_eq!(roof(&cache, &Key::new("GPU 0", "driver 2"), sampled(&[6.0])), 6.0);
    }

    #[test]
    fn an_old_or_damaged_entry_is_measured_again() {
        let directory = tempfile::tempdir().unwrap();
        let cache = cache_in(&[directory.path()]);
        let key = Key::new("GPU 0", ());
        let measured_at = SystemTime::now() - LIFETIME;
        let old = Entry {
            key: key.clone(),
            measured_at,
            ceilings: sampled(&[1.0]).ceilings,
            failures: Vec::new(),
            was_shared: None,
        };
        for text in [serde_json::to_string(&old).unwrap(), "{\"key\":".into()] {
            fs::write(key.file(directory.path()), text).unwrap();
            assert_eq!(roof(&cache, &key, sampled(&[2.0])), 2.0);
        }
    }

    #[test]
    fn a_disturbed_or_partial_result_is_not_kept() {
        let directory = tempfile::tempdir().unwrap();
        let cache = cache_in(&[directory.path()]);
        let key = Key::new("GPU 0", ());
        let failures = vec![("L2Bw".into(), "out of memory".into())];
        assert_eq!(roof(&cache, &key, sampled(&[9.0, 4.0, 4.0])), 9.0);
        assert_eq!(roof(&cache, &key, Measured { failures, ..sampled(&[8.0]) }), 8.0);
        assert_eq!(roof(&cache, &key, sampled(&[7.0])), 7.0);
    }

    #[test]
    fn a_disturbed_result_serves_its_own_job_alone() {
        let directory = tempfile::tempdir().unwrap();
        let alone = cache_in(&[directory.path()]);
        let key = Key::new("GPU 0", ());
        let rank = Cache { is_in_job: true, ..cache_in(&[directory.path()]) };
        assert_eq!(roof(&rank, &key, sampled(&[9.0, 4.0, 4.0])), 9.0);
        let Ok(kept) = rank.get_or_measure(&key, &|_| (), || Ok::<_, Infallible>(sampled(&[8.0])));
        assert_eq!((kept.ceilings[0].best, kept.warnings().len()), (9.0, 1));
        assert_eq!(roof(&alone, &key, sampled(&[7.0])), 7.0);
    }

    #[test]
    fn many_at_once_measure_once_even_without_a_home() {
        let directory = tempfile::tempdir().unwrap();
        let unwritable = Path::new("/dev/null/cache");
        let cache = cache_in(&[unwritable, directory.path()]);
        let key = Key::new("GPU 0", ());
        let runs = AtomicUsize::new(0);
        let measure = || {
            std::thread::sleep(Duration::from_millis(20));
            Ok::<_, Infallible>(sampled(&[1.0 + runs.fetch_add(1, Ordering::Relaxed) as f64]))
        };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| cache.get_or_measure(&key, &|_| (), measure));
            }
        });
        assert_eq!(runs.into_inner(), 1);
        assert_eq!(roof(&cache_in(&[unwritable]), &key, sampled(&[5.0])), 5.0);
    }
}
