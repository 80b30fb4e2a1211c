//! Gives each thread a stream, in this process and in any it forks.

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_long, c_uint, c_void};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};

use gable_wire::records::{JobSize, Notice, Process, Rank, Thread};
use gable_wire::{
    ProcessImage, RECORDING_VARIABLE, Recording, StreamWriter, now_ns, without_cancellation,
};

use crate::host::{guard, syscall};

/// The calling thread's stream.
pub type Stream = StreamWriter<'static>;

const SYS_GETTID: c_long = if cfg!(target_arch = "x86_64") { 186 } else { 178 };

unsafe extern "C" {
    pub(crate) safe fn pthread_atfork(
        prepare: Option<extern "C" fn()>,
        parent: Option<extern "C" fn()>,
        child: Option<extern "C" fn()>,
    ) -> c_int;
    pub(crate) safe fn pthread_key_create(
        key: &mut c_uint,
        destructor: extern "C" fn(*mut c_void),
    ) -> c_int;
    pub(crate) safe fn pthread_setspecific(key: c_uint, value: *const c_void) -> c_int;
}

/// What lasts over a fork.
struct Recorder {
    recording: Option<Recording>,
    /// Its destructor runs when a thread ends. Unlike Rust's own it does not run in `exit`, so
    /// exit handlers can still record.
    thread_key: Option<c_uint>,
}

/// What a forked child must begin afresh.
struct Image {
    id: ProcessImage,
    streams_created: AtomicU64,
    /// The streams of threads that have ended, so that files do not pile up as threads come and go.
    spare_streams: Mutex<Vec<Stream>>,
}

#[derive(Default)]
enum Slot {
    #[default]
    Unopened,
    Open(Stream),
    Failed,
}

static SESSION: AtomicPtr<Recorder> = AtomicPtr::new(null_mut());
static IMAGE: AtomicPtr<Image> = AtomicPtr::new(null_mut());
static FORKS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static SLOT: ManuallyDrop<RefCell<Slot>> = const { ManuallyDrop::new(RefCell::new(Slot::Unopened)) };
    static TID: Cell<u32> = const { Cell::new(0) };
}

/// The recording that this process belongs to, if any.
#[inline(always)]
pub fn recording() -> Option<&'static Recording> {
    session().recording.as_ref()
}

/// Runs `write` on the calling thread's stream. String ids are good until it returns.
///
/// Gives `None` if nothing is being recorded. It does so too, and counts one lost record, if the
/// stream cannot be created or is in use by code that a signal handler has interrupted.
#[inline(always)]
pub fn with_stream<T>(write: impl FnOnce(&mut Stream) -> T) -> Option<T> {
    let recording = recording()?;
    // SAFETY: the slot is never dropped, so it lasts as long as this thread. Running `write`
    // inside `with` would keep it from being inlined, and cost a second look-up of the thread.
    let slot = unsafe { &*SLOT.with(std::ptr::from_ref) };
    if let Ok(mut slot) = slot.try_borrow_mut() {
        if matches!(*slot, Slot::Unopened) {
            open_stream(&mut slot, recording);
        }
        if let Slot::Open(stream) = &mut *slot {
            stream.bound_strings();
            return Some(write(stream));
        }
    }
    recording.count_lost(1);
    None
}

/// What the streams of this process are named after.
pub fn process_image() -> ProcessImage {
    image().id
}

/// Leaves a message, a whole sentence, for the launcher to show.
pub fn notice(message: &str) {
    with_stream(|stream| {
        let message = stream.intern(message.as_bytes());
        stream.write(&Notice { message });
    });
}

/// The kernel's id of the calling thread.
#[inline]
pub fn thread_id() -> u32 {
    if TID.get() == 0 {
        // Registers the fork handler, which forgets the id.
        session();
        // SAFETY: this system call takes no argument and cannot fail.
        TID.set(unsafe { syscall(SYS_GETTID) } as u32);
    }
    TID.get()
}

/// A number that changes in the child of a fork. State that must not be inherited keeps it.
#[inline]
pub fn fork_generation() -> u64 {
    FORKS.load(Relaxed)
}

/// Like `OnceLock`, but with no lock for a fork to leave held: of several racing values, one wins.
#[inline(always)]
fn get_or_leak<T: Sync>(cell: &'static AtomicPtr<T>, make: fn() -> T) -> &'static T {
    #[cold]
    fn race<T>(cell: &AtomicPtr<T>, make: fn() -> T) -> *mut T {
        let made = Box::into_raw(Box::new(make()));
        cell.compare_exchange(null_mut(), made, AcqRel, Acquire).err().unwrap_or(made)
    }
    let value = NonNull::new(cell.load(Acquire)).map_or_else(|| race(cell, make), NonNull::as_ptr);
    // SAFETY: the pointer came from a box that is never freed.
    unsafe { &*value }
}

#[inline(always)]
fn session() -> &'static Recorder {
    get_or_leak(&SESSION, start_session)
}

#[cold]
fn start_session() -> Recorder {
    let directory = std::env::var_os(RECORDING_VARIABLE);
    let join = |directory| without_cancellation(|| Recording::join(Path::new(&directory)).ok());
    let recording = directory.and_then(join);
    pthread_atfork(None, None, Some(begin_forked_child));
    session_of(recording)
}

/// Gives a process that had no recording this one.
pub(crate) fn adopt(recording: Recording) {
    SESSION.store(Box::into_raw(Box::new(session_of(Some(recording)))), Release);
}

fn session_of(recording: Option<Recording>) -> Recorder {
    let mut key = 0;
    let has_key = recording.is_some() && pthread_key_create(&mut key, release_stream) == 0;
    Recorder { recording, thread_key: has_key.then_some(key) }
}

fn image() -> &'static Image {
    get_or_leak(&IMAGE, || Image {
        id: ProcessImage { start_ns: now_ns(), pid: std::process::id() },
        streams_created: AtomicU64::new(0),
        spare_streams: Mutex::default(),
    })
}

fn spare_streams() -> MutexGuard<'static, Vec<Stream>> {
    image().spare_streams.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cold]
fn open_stream(slot: &mut Slot, recording: &'static Recording) {
    without_cancellation(|| fill_slot(slot, recording));
}

fn fill_slot(slot: &mut Slot, recording: &'static Recording) {
    let spare = spare_streams().pop();
    let mut stream = match spare.map_or_else(|| create_stream(recording), Ok) {
        Ok(stream) => stream,
        Err(error) => {
            recording.note_failure(&error);
            *slot = Slot::Failed;
            return;
        }
    };
    let name = std::fs::read("/proc/thread-self/comm").unwrap_or_default();
    let name = stream.intern(name.trim_ascii_end());
    stream.write(&Thread { tid: thread_id(), name });
    if let Some(key) = session().thread_key {
        pthread_setspecific(key, NonNull::dangling().as_ptr());
    }
    *slot = Slot::Open(stream);
}

fn create_stream(recording: &'static Recording) -> std::io::Result<Stream> {
    let image = image();
    let number = image.streams_created.fetch_add(1, Relaxed);
    let mut stream = Stream::create(recording, image.id, number)?;
    if number == 0 {
        describe_process(&mut stream);
    }
    recording.compare_clocks_if_due(now_ns());
    Ok(stream)
}

fn describe_process(stream: &mut Stream) {
    let command = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    let words = command.strip_suffix(b"\0").unwrap_or(&command).split(|&byte| byte == 0);
    let command = words.map(|word| stream.intern(word)).collect();
    let birth = gable_wire::process_birth(std::process::id()).unwrap_or_default();
    stream.write(&Process { parent_pid: std::os::unix::process::parent_id(), birth, command });
    if let Some(rank) = gable_wire::job::rank() {
        stream.write(&Rank { rank });
        gable_wire::job::size().inspect(|&ranks| stream.write(&JobSize { ranks }));
    }
}

extern "C" fn release_stream(_: *mut c_void) {
    guard((), || {
        if let Slot::Open(stream) = SLOT.with(|slot| slot.take()) {
            spare_streams().push(stream);
        }
    });
}

/// The parent goes on writing to its streams, and another of its threads may hold a lock, so the
/// child abandons all of it without touching it.
extern "C" fn begin_forked_child() {
    IMAGE.store(null_mut(), Release);
    FORKS.fetch_add(1, Relaxed);
    TID.set(0);
    SLOT.with(|slot| {
        if let Ok(mut slot) = slot.try_borrow_mut() {
            std::mem::forget(std::mem::take(&mut *slot));
        }
    });
}
