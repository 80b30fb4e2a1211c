//! The launcher's side of patching at launch: it plans each file that the runtime asks about.
//!
//! Start a [`Service`], and give the recording its [`Service::setting`]. Each process then asks
//! about the program and every library but the loader: those linked, after their constructors, and
//! those opened later, before theirs. A file whose plan is put off gets its add-ons through [`LateList`].

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::Duration;

use gable_binary::Binary;
use gable_wire::patch::{LATE_LIST, SOCKET_SETTING};
use tempfile::{NamedTempFile, TempDir};

use crate::runtime::cache_directory;

/// Beyond this, the cache forgets its oldest add-ons.
const CACHE_BYTES: u64 = 512 << 20;
/// A stopped process must not keep the others waiting.
const PATIENCE: Duration = Duration::from_secs(10);

/// What becomes of a file.
pub enum Plan {
    /// It is left alone.
    Nothing,
    /// It gets this `gable_rewrite::Patch::add_on` before it runs.
    AddOn(Vec<u8>),
    /// It runs as it is, until add-ons are published for it.
    Later,
}

impl From<Option<Vec<u8>>> for Plan {
    fn from(add_on: Option<Vec<u8>>) -> Self {
        add_on.map_or(Self::Nothing, Self::AddOn)
    }
}

/// The add-ons of the files that are patched [`Plan::Later`].
pub struct LateList {
    directory: PathBuf,
    published: AtomicUsize,
}

impl LateList {
    /// Has every process that loads `original` apply an add-on, whose edits must be doors.
    pub fn publish(&self, original: &Path, add_on: &[u8]) -> io::Result<()> {
        // The others' numbers have no zero before them.
        let number = self.published.fetch_add(1, Relaxed);
        let name = original.file_name().unwrap_or_default().display();
        let path = self.directory.join(format!("00{number}-{name}"));
        fs::write(&path, add_on)?;
        let entry = [original.as_os_str().as_bytes(), b"\0", path.as_os_str().as_bytes(), b"\0"];
        let list = self.directory.join(LATE_LIST);
        fs::File::options().append(true).create(true).open(list)?.write_all(&entry.concat())
    }
}

/// Answers the runtime until it is dropped.
pub struct Service {
    directory: TempDir,
    thread: Option<JoinHandle<()>>,
}

struct Plans<P> {
    planner: P,
    scratch: PathBuf,
    /// The cache's directory, and what tells this planner from others.
    cache: Option<(PathBuf, String)>,
    known: HashMap<(PathBuf, Option<Stamp>), Option<PathBuf>>,
}

/// Changes when a file does.
type Stamp = (u64, i64, i64);

fn stamp(path: &Path) -> Option<Stamp> {
    path.metadata().ok().map(|file| (file.len(), file.mtime(), file.mtime_nsec()))
}

impl Service {
    /// `planner` is asked once about each file. With a `cache_key`, which must say all that its
    /// add-ons depend on, it is not asked about the files that it has patched in earlier runs.
    pub fn start<P: Into<Plan>>(
        cache_key: Option<String>,
        mut planner: impl FnMut(&Binary) -> P + Send + 'static,
    ) -> io::Result<Self> {
        let directory = TempDir::with_prefix("gable-")?;
        let listener = UnixListener::bind(directory.path().join("socket"))?;
        let cache = cache_directory().map(|cache| cache.with_file_name("add-ons")).zip(cache_key);
        let planner = move |binary: &Binary| planner(binary).into();
        let mut plans =
            Plans { planner, scratch: directory.path().into(), cache, known: HashMap::new() };
        let thread = std::thread::spawn(move || {
            // A process that has gone needs no answer.
            let _ = listener
                .incoming()
                .flatten()
                .find(|asker| matches!(plans.answer(asker), Ok(false)));
        });
        Ok(Self { directory, thread: Some(thread) })
    }

    /// Where to publish late add-ons. There must be only one such list.
    pub fn late_list(&self) -> LateList {
        LateList { directory: self.directory.path().into(), published: AtomicUsize::new(0) }
    }

    /// The setting that makes a recording's processes ask.
    pub fn setting(&self) -> (&'static str, String) {
        (SOCKET_SETTING, self.directory.path().join("socket").display().to_string())
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let stop = UnixStream::connect(self.setting().1).and_then(|mut own| own.write_all(&[0]));
        if let (Ok(()), Some(thread)) = (stop, self.thread.take()) {
            let _ = thread.join();
        }
    }
}

impl<P: FnMut(&Binary) -> Plan> Plans<P> {
    /// Gives whether to go on: a zero byte, which no path has, says to stop.
    fn answer(&mut self, mut asker: &UnixStream) -> io::Result<bool> {
        let mut question = Vec::new();
        asker.set_read_timeout(Some(PATIENCE))?;
        asker.read_to_end(&mut question)?;
        if question == [0] {
            return Ok(false);
        }
        let path = PathBuf::from(OsString::from_vec(question));
        let key = (path.clone(), stamp(&path));
        if !self.known.contains_key(&key) {
            let add_on = self.plan(&path);
            self.known.insert(key.clone(), add_on);
        }
        asker.write_all(self.known[&key].clone().unwrap_or_default().as_os_str().as_bytes())?;
        Ok(true)
    }

    fn plan(&mut self, path: &Path) -> Option<PathBuf> {
        let binary = Binary::open(path).ok()?;
        let cached = self.cached_path(&binary);
        if cached.as_ref().is_some_and(|cached| cached.is_file()) {
            return cached;
        }
        let add_on = match (self.planner)(&binary) {
            Plan::Nothing => return None,
            Plan::AddOn(add_on) => add_on,
            Plan::Later => return Some(self.scratch.join(LATE_LIST)),
        };
        cached.filter(|cached| keep(cached, &add_on).is_ok()).or_else(|| {
            let own =
                self.scratch.join(format!("{}-{}", self.known.len(), path.file_name()?.display()));
            // If this fails, the runtime says that it cannot read the file.
            let _ = fs::write(&own, &add_on);
            Some(own)
        })
    }

    fn cached_path(&self, binary: &Binary) -> Option<PathBuf> {
        let (directory, key) = self.cache.as_ref()?;
        let gable = stamp(&std::env::current_exe().ok()?)?;
        let mut hasher = DefaultHasher::new();
        // Stripping keeps the build id, and the path may decide what is patched.
        (binary.build_id()?, binary.bytes().len(), binary.path(), key, gable).hash(&mut hasher);
        Some(directory.join(format!(
            "{:016x}-{}",
            hasher.finish(),
            binary.path().file_name()?.display()
        )))
    }
}

/// Adds a file to the cache, whole or not at all.
fn keep(path: &Path, contents: &[u8]) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    fs::create_dir_all(directory)?;
    let files = fs::read_dir(directory)?.filter_map(|entry| Some(entry.ok()?.path()));
    let mut files: Vec<_> = files.filter_map(|path| Some((stamp(&path)?, path))).collect();
    files.sort_unstable_by_key(|((_, seconds, _), _)| -seconds);
    let mut total = 0;
    for ((size, ..), old) in files {
        total += size;
        if total > CACHE_BYTES {
            fs::remove_file(old)?;
        }
    }
    let mut file = NamedTempFile::new_in(directory)?;
    file.write_all(contents)?;
    file.persist(path)?;
    Ok(())
}
