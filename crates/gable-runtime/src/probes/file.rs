//! One thread's file of events, and emptying its buffer.

use std::arch::x86_64::_rdtsc;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::compiler_fence;

use gable_wire::Field;
use gable_wire::probes::{
    BUFFER_EVENTS, DIRECTORY, EXTENSION, Event, HEADER_SIZE, Header, Kind, MAGIC, MAPPED_SIZE,
    MOST_PACKED_BYTES, Packing, Row, Tally,
};

use super::shared::{PROBES, Shared};
use super::system::{self, Call, File};

const SCRATCH_SIZE: usize = BUFFER_EVENTS * MOST_PACKED_BYTES;
const PATH_MAX: usize = 4096;

/// What the handler uses.
#[repr(C)]
pub struct Buffer {
    /// No place before this is free. The handler may find later ones taken.
    pub next: *mut Event,
    pub end: *mut Event,
    /// The handler's stack pointer at the last event.
    pub last_stack: usize,
}

/// All zeros is one that is not open yet, which is what the child of a fork finds.
#[repr(C)]
pub struct ThreadFile {
    buffer: Buffer,
    /// The address of the header and the buffer.
    mapping: usize,
    /// The address of the totals.
    rows: usize,
    /// Whether the events that follow need no [`Kind::Thread`] before them.
    has_thread: bool,
    /// Whether the file could not be made.
    has_failed: bool,
    header: Header,
    packing: Packing,
    path: [u8; PATH_MAX],
    scratch: [u8; SCRATCH_SIZE],
}

fn ticks() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { _rdtsc() }
}

impl ThreadFile {
    pub fn allocate() -> Option<*mut Self> {
        system::memory_of_this_process(size_of::<Self>()).map(|start| start as *mut Self)
    }

    /// # Safety
    /// It came from [`Self::allocate`], and is not used again.
    pub unsafe fn free(file: *mut Self) {
        // SAFETY: the caller's promise. Unmapping what was never mapped has the size 0.
        unsafe {
            let Self { mapping, rows, header, .. } = &*file;
            system::unmap(*mapping, if *mapping == 0 { 0 } else { MAPPED_SIZE });
            system::unmap(*rows, if *rows == 0 { 0 } else { header.length as usize });
            system::unmap(file as usize, size_of::<Self>());
        }
    }

    /// Leaves room for at least one event.
    pub fn make_room(&mut self, shared: &Shared) -> Option<()> {
        if self.mapping == 0
            && !self.has_failed
            && let Err(error) = self.create(shared)
        {
            shared.recording.note_failure(&error);
            self.has_failed = true;
        }
        if self.has_failed {
            shared.recording.count_lost(1);
            return None;
        }
        // Ending a thread has taken the buffer from the handler.
        self.buffer.end = self.first_event().wrapping_add(BUFFER_EVENTS);
        if self.has_thread {
            self.drain(shared);
        } else {
            self.mark_thread(shared);
            self.has_thread = true;
        }
        Some(())
    }

    pub fn end_thread(&mut self, shared: &Shared) {
        // The child of a `vfork` shares the memory, and ends none of its parent's calls.
        if self.has_thread && self.header.pid == system::id(Call::Pid) {
            self.mark_thread(shared);
            self.has_thread = false;
            self.buffer.end = std::ptr::null_mut();
        }
    }

    fn mark_thread(&mut self, shared: &Shared) {
        let used = self.events().iter().rposition(|event| event.word != 0).map_or(0, |at| at + 1);
        let place = if used + 2 > BUFFER_EVENTS {
            self.drain(shared);
            0
        } else {
            used
        };
        self.events()[place] =
            Event { word: Kind::Thread.word(0), stack: system::id(Call::Tid), ticks: ticks() };
        self.buffer.next = self.first_event().wrapping_add(place + 1);
    }

    fn first_event(&self) -> *mut Event {
        (self.mapping + HEADER_SIZE) as *mut Event
    }

    /// None until the file is open.
    fn events(&mut self) -> &mut [Event] {
        if self.mapping == 0 {
            return &mut [];
        }
        // SAFETY: the file is mapped, and the handler is not running on this thread.
        unsafe { from_raw_parts_mut(self.first_event(), BUFFER_EVENTS) }
    }

    fn create(&mut self, shared: &Shared) -> io::Result<()> {
        let pid = system::id(Call::Pid);
        let tid = system::id(Call::Tid);
        let start_ns = system::now_ns();
        let mut path = &mut self.path[..];
        path.write_all(shared.recording.directory().as_os_str().as_bytes())?;
        write!(path, "/{DIRECTORY}/{pid}-{start_ns}-{tid}.{EXTENSION}\0")?;
        let parent_pid = system::id(Call::ParentPid);
        let event_ticks = shared.event_ticks;
        self.header =
            Header { magic: MAGIC, pid, parent_pid, start_ns, event_ticks, ..Header::default() };
        self.header.encode(&mut &mut self.scratch[..]);
        let file = File::open(&self.path, true)?;
        let written = file.write_at(&self.scratch[..MAPPED_SIZE], 0);
        self.mapping = written
            .and_then(|()| file.map(0, MAPPED_SIZE))
            .inspect_err(|_| system::remove(&self.path))?;
        Ok(())
    }

    /// Makes the header in the file the same as ours, after all that was written before.
    fn publish(&mut self) {
        compiler_fence(SeqCst);
        // SAFETY: the file is mapped.
        self.header
            .encode(&mut unsafe { from_raw_parts_mut(self.mapping as *mut u8, HEADER_SIZE) });
        compiler_fence(SeqCst);
    }

    fn drain(&mut self, shared: &Shared) {
        let start = ticks();
        // SAFETY: as in `events`. Neither `tally` nor `spill` reaches the buffer in another way.
        let events = unsafe { from_raw_parts(self.first_event(), BUFFER_EVENTS) };
        let drained = if shared.keeps_totals { self.tally(events) } else { self.spill(events) };
        if let Err(error) = drained {
            shared.recording.note_failure(&error);
            self.header.lost += BUFFER_EVENTS as u64;
        }
        self.header.is_draining = true;
        self.publish();
        self.events().fill(Event::default());
        self.header.is_draining = false;
        self.header.drained_events += BUFFER_EVENTS as u64;
        self.header.drain_ticks += ticks().saturating_sub(start);
        self.publish();
        self.buffer.next = self.first_event();
    }

    fn spill(&mut self, events: &[Event]) -> io::Result<()> {
        let mut packing = self.packing;
        let size = packing.pack_all(events, &mut self.scratch);
        let offset = MAPPED_SIZE + self.header.length as usize;
        File::open(&self.path, false)?.write_at(&self.scratch[..size], offset)?;
        self.packing = packing;
        self.header.length += size as u64;
        Ok(())
    }

    fn tally(&mut self, events: &[Event]) -> io::Result<()> {
        let needed =
            (self.header.depth as usize + BUFFER_EVENTS).max(PROBES.load(Relaxed) as usize);
        if needed * size_of::<Row>() > self.header.length as usize {
            self.grow((needed + needed / 8) * size_of::<Row>())?;
        }
        self.header.is_draining = true;
        self.publish();
        // SAFETY: that much is mapped, and any bytes are a row.
        let rows = unsafe {
            from_raw_parts_mut(
                self.rows as *mut Row,
                self.header.length as usize / size_of::<Row>(),
            )
        };
        let mut tally = Tally { rows, depth: self.header.depth as usize, now: self.header.now };
        events.iter().filter(|event| event.word != 0).for_each(|event| tally.add(*event));
        self.header.depth = tally.depth as u64;
        self.header.now = tally.now;
        Ok(())
    }

    fn grow(&mut self, length: usize) -> io::Result<()> {
        let file = File::open(&self.path, false)?;
        let old = self.header.length as usize;
        self.scratch.fill(0);
        for start in (old..length).step_by(SCRATCH_SIZE) {
            file.write_at(&self.scratch[..SCRATCH_SIZE.min(length - start)], MAPPED_SIZE + start)?;
        }
        let before = std::mem::replace(&mut self.rows, file.map(MAPPED_SIZE, length)?);
        // SAFETY: the new mapping has taken its place. The first time, the size is 0.
        unsafe { system::unmap(before, old) };
        self.header.length = length as u64;
        Ok(())
    }
}
