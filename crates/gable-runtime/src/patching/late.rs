//! Applying add-ons to files that are already running, from [a thread of the runtime](crate::helper).

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::time::{Duration, Instant};

use super::add_on::AddOn;
use crate::host::guard;
use crate::loader::Object;
use crate::recorder::{notice, pthread_atfork};
use crate::{counting, helper};

/// A process that is killed loses the counts of this long, or of this share of its life, which
/// keeps the checkpoints of a long run few.
const CHECKPOINT_INTERVAL: Duration = Duration::from_millis(200);
const SHARE_OF_LIFE: u32 = 50;

/// A loaded file that waits for add-ons. It is never freed, so that a fork leaves no lock held.
struct Waiting {
    object: Object,
    path: PathBuf,
    /// How many entries of the list it has had.
    seen: AtomicUsize,
    is_loaded: AtomicBool,
    earlier: Option<&'static Self>,
}

static LIST: OnceLock<PathBuf> = OnceLock::new();
static LATEST: AtomicPtr<Waiting> = AtomicPtr::new(null_mut());
/// Each side sets its own before it looks at the other's.
static IS_LOADING: AtomicBool = AtomicBool::new(false);
static IS_APPLYING: AtomicBool = AtomicBool::new(false);

fn latest() -> Option<&'static Waiting> {
    // SAFETY: it is null or a leaked box.
    unsafe { LATEST.load(SeqCst).as_ref() }
}

fn waiting() -> impl Iterator<Item = &'static Waiting> {
    std::iter::successors(latest(), |file| file.earlier).filter(|file| file.is_loaded.load(Relaxed))
}

/// Waits until no add-on is being applied, and lets none be until [`allow`] is called.
pub fn hold_off() {
    IS_LOADING.store(true, SeqCst);
    while IS_APPLYING.load(SeqCst) {
        std::thread::yield_now();
    }
}

pub fn allow() {
    IS_LOADING.store(false, SeqCst);
}

/// Has the add-ons that `list` names for `path` applied to a loaded file. Call [`hold_off`] first.
pub fn follow(list: PathBuf, object: &Object, path: &Path) -> io::Result<()> {
    let file = Waiting {
        object: object.clone(),
        path: path.into(),
        seen: AtomicUsize::new(0),
        is_loaded: AtomicBool::new(true),
        earlier: latest(),
    };
    LATEST.store(Box::into_raw(Box::new(file)), SeqCst);
    if LIST.set(list).is_ok() {
        pthread_atfork(None, None, Some(begin_forked_child));
    }
    helper::start(work)
}

/// Call it once the file with this bias has been unloaded.
pub fn forget(bias: usize) {
    let gone = waiting().filter(|file| file.object.bias == bias);
    gone.for_each(|file| file.is_loaded.store(false, Relaxed));
}

extern "C" fn begin_forked_child() {
    IS_APPLYING.store(false, SeqCst);
}

fn work() {
    counting::leave_out();
    let Some(list) = LIST.get() else { return };
    let mut done = (0, null_mut());
    let start = Instant::now();
    let mut checkpoint = start;
    let mut looked = start;
    while helper::rests() {
        let now = (list.metadata().map_or(0, |file| file.len()), LATEST.load(SeqCst));
        if now != done && apply_new(&std::fs::read(list).unwrap_or_default()) {
            done = now;
        }
        if looked.elapsed() >= CHECKPOINT_INTERVAL {
            looked = Instant::now();
            if looked - checkpoint >= (looked - start) / SHARE_OF_LIFE {
                counting::checkpoint();
                checkpoint = looked;
            }
            helper::exit_if_alone();
        }
    }
}

/// Gives whether the loader let it.
fn apply_new(list: &[u8]) -> bool {
    let whole = list.split_inclusive(|&byte| byte == 0).filter_map(|path| path.strip_suffix(&[0]));
    let paths = Vec::from_iter(whole.map(|path| Path::new(OsStr::from_bytes(path))));
    let entries = paths.as_chunks::<2>().0;
    IS_APPLYING.store(true, SeqCst);
    let is_allowed = !IS_LOADING.load(SeqCst);
    // A panic must not leave the loader waiting.
    guard((), || {
        for file in waiting().filter(|_| is_allowed) {
            // The child of a fork goes on with the next.
            while let Some(&[original, add_on]) = entries.get(file.seen.load(Relaxed)) {
                file.seen.fetch_add(1, Relaxed);
                if original == file.path
                    && let Err(error) = AddOn::apply(add_on, &file.object)
                {
                    notice(&format!("part of {} is not counted: {error}", file.path.display()));
                }
            }
        }
    });
    IS_APPLYING.store(false, SeqCst);
    is_allowed
}
