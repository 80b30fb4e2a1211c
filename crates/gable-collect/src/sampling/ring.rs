//! The ring through which the kernel hands over the records of a perf event.
#![allow(unsafe_code)]

use std::io;
use std::mem::offset_of;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, perf_event_attr, perf_event_mmap_page};

pub const HEADER_SIZE: usize = 8;

/// One event on one processor, and its records.
pub struct Ring {
    event: OwnedFd,
    /// A page of counters, and then the data.
    mapping: MmapRaw,
    data_size: usize,
    tail: u64,
    head: u64,
    /// The front record in one piece, if it wraps.
    joined: Vec<u8>,
}

impl Ring {
    /// Opens an event on the calling thread, for the time it spends on one processor.
    pub fn open(mut event: perf_event_attr, cpu: usize, data_size: usize) -> io::Result<Self> {
        let flags = PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: `event` is a whole structure, and holds no pointer.
        let descriptor =
            unsafe { perf_event_open_sys::perf_event_open(&mut event, 0, cpu as i32, -1, flags) };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, so nothing else owns it.
        let event = unsafe { OwnedFd::from_raw_fd(descriptor) };
        let size = rustix::param::page_size() + data_size;
        let mapping = MmapOptions::new().len(size).map_raw(&event);
        // Told apart from a refusal of the event, since a smaller ring may do.
        let mapping = mapping.map_err(|_| io::ErrorKind::OutOfMemory)?;
        Ok(Self { event, mapping, data_size, tail: 0, head: 0, joined: Vec::new() })
    }

    /// Becomes readable when the ring is filling.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.event.as_fd()
    }

    fn counter(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: the offsets are of aligned 64-bit fields in the first page.
        unsafe { AtomicU64::from_ptr(self.mapping.as_mut_ptr().add(offset).cast()) }
    }

    /// Takes note of what the kernel has written.
    pub fn refresh(&mut self) {
        self.head = self.counter(offset_of!(perf_event_mmap_page, data_head)).load(Acquire);
    }

    /// Unread bytes from `offset` on: `length` of them, unless the ring wraps first.
    fn unread(&self, offset: usize, length: usize) -> &[u8] {
        assert!((offset + length) as u64 <= self.head - self.tail);
        let start = (self.tail as usize + offset) % self.data_size;
        let data = self.mapping.len() - self.data_size;
        // SAFETY: this is within the mapping, and the kernel leaves it alone until the tail moves,
        // which needs `&mut self`.
        unsafe {
            let length = length.min(self.data_size - start);
            std::slice::from_raw_parts(self.mapping.as_ptr().add(data + start), length)
        }
    }

    /// An aligned word of the front record. It never wraps.
    pub fn word(&self, offset: usize) -> Option<u64> {
        (self.tail < self.head).then_some(())?;
        Some(u64::from_le_bytes(*self.unread(offset, 8).first_chunk()?))
    }

    /// The size of the front record, with its header.
    pub fn front_size(&self) -> Option<usize> {
        Some((self.word(0)? >> 48) as usize)
    }

    /// Passes the front record to `read`, and gives its room back to the kernel.
    pub fn pop(&mut self, read: impl FnOnce(&[u8])) {
        let Some(size) = self.front_size() else { return };
        let first = self.unread(0, size).len();
        if first == size {
            read(self.unread(0, size));
        } else {
            let mut joined = std::mem::take(&mut self.joined);
            joined.clear();
            joined.extend_from_slice(self.unread(0, size));
            joined.extend_from_slice(self.unread(first, size - first));
            read(&joined);
            self.joined = joined;
        }
        self.tail += size.max(HEADER_SIZE) as u64;
        self.counter(offset_of!(perf_event_mmap_page, data_tail)).store(self.tail, Release);
    }
}
