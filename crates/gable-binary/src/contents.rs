//! Reading files that someone may overwrite meanwhile, as `cp` does.
//!
//! A small file is copied. A large one is mapped, since little of it is ever read. If it is then
//! cut short, the lost pages read as zeros, and whoever takes names from it checks its
//! [`FileVersion`] afterwards.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::OnceLock;

use memmap2::Mmap;

/// Copying this much takes a few milliseconds, which the sampler's rings can bridge.
pub const MOST_COPIED_BYTES: u64 = 8 << 20;

/// What a path held at one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileVersion {
    inode: u64,
    size: u64,
    modified_seconds: i64,
    modified_ns: i64,
}

impl FileVersion {
    /// What it holds now.
    pub fn of(path: &Path) -> Option<Self> {
        path.metadata().ok().as_ref().map(Self::new)
    }

    fn new(file: &Metadata) -> Self {
        Self {
            inode: file.ino(),
            size: file.len(),
            modified_seconds: file.mtime(),
            modified_ns: file.mtime_nsec(),
        }
    }

    /// Whether a mapping of this version now shows other bytes. A file that was only removed or
    /// replaced lives on in its mappings.
    pub(crate) fn is_overwritten(self, path: &Path) -> bool {
        Self::of(path).is_some_and(|now| now.inode == self.inode && now != self)
    }
}

/// The bytes of a file.
pub enum Contents {
    Copied(Vec<u8>),
    Mapped(Mmap),
}

impl AsRef<[u8]> for Contents {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Copied(bytes) => bytes,
            Self::Mapped(mapping) => mapping,
        }
    }
}

pub fn read(path: &Path) -> io::Result<(Contents, FileVersion)> {
    // Opening a device or a pipe could block, or have effects.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut file = File::open(path)?;
    let version = FileVersion::new(&file.metadata()?);
    if version.size > MOST_COPIED_BYTES {
        survive_truncation();
        // SAFETY: the bytes change only if the file is overwritten. They go to parsers that check
        // their bounds, and what those make of them is then dropped.
        return Ok((Contents::Mapped(unsafe { Mmap::map(&file)? }), version));
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    if FileVersion::new(&file.metadata()?) != version {
        return Err(io::Error::other("it was being overwritten"));
    }
    Ok((Contents::Copied(bytes), version))
}

struct EarlierHandling {
    action: libc::sigaction,
    page_size: usize,
}

static EARLIER: OnceLock<EarlierHandling> = OnceLock::new();

/// From now on, a page that a read-only mapping has lost reads as zeros instead of raising `SIGBUS`.
pub fn survive_truncation() {
    // SAFETY: zeros are a valid `sigaction`, and the handler has the form that `SA_SIGINFO` asks for.
    EARLIER.get_or_init(|| unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        let mut earlier = action;
        action.sa_sigaction = replace_lost_page as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &action, &mut earlier);
        EarlierHandling { action: earlier, page_size: libc::sysconf(libc::_SC_PAGESIZE) as usize }
    });
}

extern "C" fn replace_lost_page(signal: c_int, about: *mut libc::siginfo_t, _: *mut c_void) {
    // Until it is there, the access is simply tried again.
    let Some(EarlierHandling { action, page_size }) = EARLIER.get() else { return };
    // SAFETY: the kernel gives `about`. These are plain system calls, and the page that is replaced
    // has no contents left.
    unsafe {
        let errno = *libc::__errno_location();
        let page = (*about).si_addr().map_addr(|address| address & !(page_size - 1));
        // Only a mapping of a file that was opened for reading refuses to become writable. That
        // also finds those that the reader of DWARF has made.
        let is_lost = (*about).si_code == libc::BUS_ADRERR
            && libc::mprotect(page, *page_size, libc::PROT_READ | libc::PROT_WRITE) != 0
            && *libc::__errno_location() == libc::EACCES;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        if !is_lost || libc::mmap(page, *page_size, libc::PROT_READ, flags, -1, 0) != page {
            libc::sigaction(signal, action, null_mut());
            libc::raise(signal);
        }
        *libc::__errno_location() = errno;
    }
}
