//! Patching the program and its libraries as they are loaded, with add-ons from the launcher.

mod add_on;
mod debuggers;
mod late;
mod lookup;
mod memory;
mod trap_list;
mod trap_signal;
mod traps;

use std::ffi::{CString, OsStr};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use gable_wire::patch::{DATA_SEGMENT, LATE_LIST, SOCKET_SETTING, TRAPS_SEGMENT, TRAPS_SETTING};
use gable_wire::records::timeline::TRACE_SETTING;
use gable_wire::without_cancellation;

use crate::host::guard;
use crate::loader::{self, Object};
use crate::recorder::{notice, recording};
use add_on::AddOn;
use trap_list::Traps;
pub use trap_signal::prepare;

const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];

/// The start of `struct r_debug`.
#[repr(C)]
struct Rendezvous {
    _version: i32,
    _objects: usize,
    /// An empty function that the loader calls, for debuggers, when its list changes.
    notify: usize,
    /// 0 unless the list is about to change.
    state: i32,
}

/// A loaded file that has been dealt with.
struct Known {
    bias: usize,
    path: CString,
    traps: Option<&'static Traps>,
}

static RENDEZVOUS: AtomicPtr<Rendezvous> = AtomicPtr::new(std::ptr::null_mut());
static KNOWN: Mutex<Vec<Known>> = Mutex::new(Vec::new());

/// Patches what is loaded, and from now on what is opened, before its constructors run.
pub fn start() {
    // Otherwise the unwinder would not ask the runtime about the new code.
    if !loader::is_preloaded() {
        return;
    }
    lookup::prepare();
    crate::helper::prepare();
    if recording().is_some_and(|recording| recording.setting(TRAPS_SETTING).is_some()) {
        trap_signal::take();
    }
    catch_up();
    loader::note_startup();
    // In any trace, the program may open a library that was rewritten.
    let is_trace = recording().is_some_and(|recording| recording.setting(TRACE_SETTING).is_some());
    if (is_trace || socket().is_some()) && follow_loader().is_none() && socket().is_some() {
        notice(
            "libraries that the program opens later are not instrumented: its loader is of an unknown kind",
        );
    }
}

fn socket() -> Option<&'static str> {
    recording()?.setting(SOCKET_SETTING)
}

/// Wrapping `dlopen` would change whose search path it uses, and come after the constructors.
fn follow_loader() -> Option<()> {
    let rendezvous = loader::next(c"_r_debug")? as *mut Rendezvous;
    RENDEZVOUS.store(rendezvous, Relaxed);
    // SAFETY: the loader's structure, and then its code, which is readable.
    let (start, code) = unsafe {
        let start = (*rendezvous).notify;
        (start, std::slice::from_raw_parts(start as *const u8, 16 - start % 16))
    };
    let rest = code.strip_prefix(&ENDBR64).unwrap_or(code);
    // A return, and padding up to the next function.
    let [0xc3, 0x0f | 0x66 | 0x90 | 0xcc, _, _, _, ..] = rest else { return None };
    let address = start + code.len() - rest.len();
    let distance = i32::try_from((catch_up as *const () as isize) - (address + 5) as isize).ok()?;
    let jump = [&[0xe9][..], &distance.to_le_bytes()].concat();
    let loader = loader::objects().into_iter().find(|object| object.holds(address))?;
    // SAFETY: the function takes nothing and gives nothing, as the one that it replaces.
    unsafe { memory::edit_code(&loader, &[(address, jump)]).ok() }
}

extern "C" fn catch_up() {
    guard((), || {
        // The loader lets one thread in at a time, so only a fork or our own call finds it locked.
        let Ok(mut known) = KNOWN.try_lock() else { return };
        // SAFETY: it is null or the loader's structure, which only the caller changes.
        let state = unsafe { RENDEZVOUS.load(Relaxed).as_ref() }.map_or(0, |at| at.state);
        late::hold_off();
        let objects = loader::objects();
        let is =
            |known: &Known, object: &Object| known.bias == object.bias && known.path == object.path;
        for gone in known.extract_if(.., |known| !objects.iter().any(|object| is(known, object))) {
            late::forget(gone.bias);
            AddOn::of(gone.bias).for_each(AddOn::unload);
            gone.traps.into_iter().for_each(Traps::forget);
        }
        for object in &objects {
            if !known.iter().any(|known| is(known, object)) {
                known.push(without_cancellation(|| take_on(object)));
            }
        }
        if state == 0 {
            late::allow();
        }
    });
}

fn take_on(object: &Object) -> Known {
    let traps = match object.segment(DATA_SEGMENT) {
        Some(data) => crate::probes::arm(data).then(|| object.segment(TRAPS_SEGMENT)),
        None => patch(object).map(|add_on| add_on.segment(TRAPS_SEGMENT)),
    };
    let traps = traps.flatten().and_then(|table| traps::set(object, table));
    Known { bias: object.bias, path: object.path.clone(), traps }
}

fn patch(object: &Object) -> Option<&'static AddOn> {
    let socket = socket()
        .filter(|_| !object.is_part_of_recording() && !crate::counting::spares_new_file())?;
    let path = match object.path.as_bytes() {
        [] => Path::new("/proc/self/exe"),
        path => Path::new(OsStr::from_bytes(path)),
    };
    let path = path.canonicalize().ok()?;
    let applied = ask(socket, &path).and_then(|answer| match answer {
        Some(list) if list.ends_with(LATE_LIST) => late::follow(list, object, &path).map(|()| None),
        add_on => add_on.map(|add_on| AddOn::apply(&add_on, object)).transpose(),
    });
    applied
        .inspect_err(|error| notice(&format!("{} is not instrumented: {error}", path.display())))
        .ok()?
}

fn ask(socket: &str, path: &Path) -> io::Result<Option<PathBuf>> {
    let mut launcher = UnixStream::connect(socket)?;
    let mut answer = Vec::new();
    launcher.write_all(path.as_os_str().as_bytes())?;
    launcher.shutdown(Shutdown::Write)?;
    launcher.read_to_end(&mut answer)?;
    Ok((!answer.is_empty()).then(|| OsStr::from_bytes(&answer).into()))
}

/// Whether an address is in code that an add-on holds in place of the original's.
pub(crate) fn is_moved(address: usize) -> bool {
    add_on::AddOn::all().any(|add_on| add_on.addresses.contains(&address))
}
