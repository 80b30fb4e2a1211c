//! An archive of the OTF2 library, version 3, which is loaded when it is first needed.
#![allow(unsafe_code)]

use std::ffi::{CString, OsString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{NonNull, null_mut};
use std::sync::LazyLock;

use gable_model::ScanError;
use libloading::Library;

const VARIABLE: &str = "GABLE_OTF2";
/// Debian has a name of its own for it.
const NAMES: [&str; 5] = [
    "libotf2.so",
    "libotf2.so.10",
    "libotf2.so.11",
    "libopen-trace-format2.so.10",
    "libopen-trace-format2.so.11",
];
/// It came with version 3, whose definitions have more fields than those before.
const SINCE_3: &str = "OTF2_EvtWriter_NonBlockingCollectiveRequest";
const EVENT_CHUNK_BYTES: u64 = 256 << 10;
/// A definition must fit in one, and a kernel's name may be long.
const DEFINITION_CHUNK_BYTES: u64 = 4 << 20;
const MOST_TEXT_BYTES: usize = 1 << 20;
/// A reference to nothing.
pub const UNDEFINED: u32 = u32::MAX;

type Handle = *mut c_void;

static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(|| {
    let usual = || Vec::from(NAMES.map(OsString::from));
    let names = std::env::var_os(VARIABLE).map_or_else(usual, |name| vec![name]);
    // SAFETY: the library does nothing as it is loaded, and the symbol is only looked for.
    unsafe {
        names
            .iter()
            .filter_map(|name| Library::new(name).ok())
            .find(|it| it.get::<Handle>(SINCE_3.as_bytes()).is_ok())
    }
});

pub fn library() -> Result<&'static Library, String> {
    LIBRARY.as_ref().ok_or_else(|| {
        format!(
            "OTF2 is written by its own library, version 3, which was not found; install it (on Debian, \
             otf2-tools), or set {VARIABLE} to the path of libotf2.so"
        )
    })
}

/// Calls a function of the library, given each argument with its C type.
macro_rules! call {
    ($function:ident($($argument:expr => $type:ty),*) -> $result:ty) => {{
        let name = stringify!($function).as_bytes();
        // SAFETY: the types are those of the library's headers, and the handles are open.
        unsafe { library()?.get::<unsafe extern "C" fn($($type),*) -> $result>(name)?($($argument),*) }
    }};
    ($function:ident($($argument:expr => $type:ty),*)) => {
        checked(stringify!($function), call!($function($($argument => $type),*) -> c_int))
    };
}

fn checked(function: &str, status: c_int) -> Result<(), ScanError> {
    if status == 0 { Ok(()) } else { Err(format!("{function} failed with status {status}").into()) }
}

fn opened(handle: Handle) -> Result<NonNull<c_void>, ScanError> {
    NonNull::new(handle).ok_or_else(|| "the OTF2 library cannot open a file".into())
}

extern "C" fn always_flush(_: Handle, _: u8, _: u64, _: Handle, _: bool) -> u8 {
    1
}

type BeforeFlush = extern "C" fn(Handle, u8, u64, Handle, bool) -> u8;
/// With no function for after a flush, flushes leave no events.
static FLUSH_CALLBACKS: [Option<BeforeFlush>; 2] = [Some(always_flush), None];

type WriteEvent = unsafe extern "C" fn(Handle, Handle, u64, u32) -> c_int;

pub struct Archive {
    handle: Handle,
    enter: WriteEvent,
    leave: WriteEvent,
}

// SAFETY: the library keeps nothing by thread, and one thread uses an archive at a time.
unsafe impl Send for Archive {}

/// Writes the events of one location, in time order.
pub struct Events(NonNull<c_void>);

/// Writes the definitions of an archive.
pub struct Definitions(Handle);

impl Archive {
    pub fn create(directory: &Path, name: &Path) -> Result<Self, ScanError> {
        const WRITE: u8 = 0;
        const POSIX: u8 = 1;
        const UNCOMPRESSED: u8 = 1;
        let directory = CString::new(directory.as_os_str().as_bytes())?;
        let name = CString::new(name.as_os_str().as_bytes())?;
        // SAFETY: both have this type.
        let [enter, leave] = unsafe {
            [*library()?.get(b"OTF2_EvtWriter_Enter")?, *library()?.get(b"OTF2_EvtWriter_Leave")?]
        };
        let handle = call!(OTF2_Archive_Open(
            directory.as_ptr() => *const c_char, name.as_ptr() => *const c_char, WRITE => u8,
            EVENT_CHUNK_BYTES => u64, DEFINITION_CHUNK_BYTES => u64, POSIX => u8, UNCOMPRESSED => u8
        ) -> Handle);
        let archive = Self { handle: opened(handle)?.as_ptr(), enter, leave };
        call!(OTF2_Archive_SetFlushCallbacks(
            handle => Handle, FLUSH_CALLBACKS.as_ptr() => *const Option<BeforeFlush>, null_mut() => Handle
        ))?;
        call!(OTF2_Archive_SetSerialCollectiveCallbacks(handle => Handle))?;
        call!(OTF2_Archive_SetCreator(handle => Handle, c"gable".as_ptr() => *const c_char))?;
        call!(OTF2_Archive_OpenEvtFiles(handle => Handle))?;
        Ok(archive)
    }

    pub fn events(&self, location: u64) -> Result<Events, ScanError> {
        opened(call!(OTF2_Archive_GetEvtWriter(self.handle => Handle, location => u64) -> Handle))
            .map(Events)
    }

    pub fn enter(&self, events: &Events, time_ns: u64, region: u32) -> Result<(), ScanError> {
        // SAFETY: the writer is open, and attributes are optional.
        checked("OTF2_EvtWriter_Enter", unsafe {
            (self.enter)(events.0.as_ptr(), null_mut(), time_ns, region)
        })
    }

    pub fn leave(&self, events: &Events, time_ns: u64, region: u32) -> Result<(), ScanError> {
        // SAFETY: as in `enter`.
        checked("OTF2_EvtWriter_Leave", unsafe {
            (self.leave)(events.0.as_ptr(), null_mut(), time_ns, region)
        })
    }

    pub fn close_events(&self, events: Events) -> Result<(), ScanError> {
        call!(OTF2_Archive_CloseEvtWriter(self.handle => Handle, events.0.as_ptr() => Handle))
    }

    /// Ends the events. Readers want a file of definitions for each location, though it is empty.
    pub fn definitions(&self, locations: u64) -> Result<Definitions, ScanError> {
        call!(OTF2_Archive_CloseEvtFiles(self.handle => Handle))?;
        call!(OTF2_Archive_OpenDefFiles(self.handle => Handle))?;
        for location in 0..locations {
            let writer =
                call!(OTF2_Archive_GetDefWriter(self.handle => Handle, location => u64) -> Handle);
            let writer = opened(writer)?.as_ptr();
            call!(OTF2_Archive_CloseDefWriter(self.handle => Handle, writer => Handle))?;
        }
        call!(OTF2_Archive_CloseDefFiles(self.handle => Handle))?;
        let writer = call!(OTF2_Archive_GetGlobalDefWriter(self.handle => Handle) -> Handle);
        Ok(Definitions(opened(writer)?.as_ptr()))
    }

    pub fn close(&mut self) -> Result<(), ScanError> {
        let handle = std::mem::replace(&mut self.handle, null_mut());
        if handle.is_null() { Ok(()) } else { call!(OTF2_Archive_Close(handle => Handle)) }
    }
}

impl Drop for Archive {
    fn drop(&mut self) {
        // This comes only after another error.
        let _ = self.close();
    }
}

impl Definitions {
    pub fn clock(
        &self,
        start_ns: u64,
        length_ns: u64,
        date_ns: Option<u64>,
    ) -> Result<(), ScanError> {
        call!(OTF2_GlobalDefWriter_WriteClockProperties(
            self.0 => Handle, 1_000_000_000 => u64, start_ns => u64, length_ns => u64, date_ns.unwrap_or(u64::MAX) => u64
        ))
    }

    pub fn string(&self, id: u32, text: &str) -> Result<(), ScanError> {
        let text =
            CString::new(text[..text.floor_char_boundary(MOST_TEXT_BYTES)].replace('\0', " "))?;
        call!(OTF2_GlobalDefWriter_WriteString(self.0 => Handle, id => u32, text.as_ptr() => *const c_char))
    }

    pub fn region(&self, id: u32, name: u32, role: u8, paradigm: u8) -> Result<(), ScanError> {
        call!(OTF2_GlobalDefWriter_WriteRegion(
            self.0 => Handle, id => u32, name => u32, name => u32, name => u32, role => u8, paradigm => u8,
            0 => u32, UNDEFINED => u32, 0 => u32, 0 => u32
        ))
    }

    pub fn node(&self, id: u32, name: u32, class: u32, parent: u32) -> Result<(), ScanError> {
        call!(OTF2_GlobalDefWriter_WriteSystemTreeNode(self.0 => Handle, id => u32, name => u32, class => u32, parent => u32))
    }

    pub fn group(
        &self,
        id: u32,
        name: u32,
        kind: u8,
        node: u32,
        creator: u32,
    ) -> Result<(), ScanError> {
        call!(OTF2_GlobalDefWriter_WriteLocationGroup(
            self.0 => Handle, id => u32, name => u32, kind => u8, node => u32, creator => u32
        ))
    }

    pub fn location(
        &self,
        id: u64,
        name: u32,
        kind: u8,
        events: u64,
        group: u32,
    ) -> Result<(), ScanError> {
        call!(OTF2_GlobalDefWriter_WriteLocation(
            self.0 => Handle, id => u64, name => u32, kind => u8, events => u64, group => u32
        ))
    }
}
