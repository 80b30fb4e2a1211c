//! Appending to a stream.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::Ordering::{Relaxed, Release};

use crate::layout::{
    BUFFER_SIZE, EXTENSION, HEADER_SIZE, LONG, LOST, MAGIC, MAPPED_SIZE, MAX_RECORD_SIZE, SPILLED,
    WRITTEN,
};
use crate::records::StringDefinition;
use crate::strings::StringTable;
use crate::system::{Mapping, without_cancellation, write_at};
use crate::{Field, ProcessImage, Record, Recording, StringId, VERSION, now_ns};

/// One thread's end of a stream.
///
/// Writing takes no lock and makes a system call only when the buffer is full. It holds no file
/// descriptor, so the program may close them all. Once the file cannot grow, the stream stops for
/// good and counts each record it is offered.
pub struct StreamWriter<'a> {
    recording: &'a Recording,
    path: PathBuf,
    mapping: Mapping,
    strings: StringTable,
    spilled: u64,
    buffered: usize,
    stopped: bool,
}

impl<'a> StreamWriter<'a> {
    /// Adds a stream to `recording`. Its `number` must be new within the image.
    pub fn create(recording: &'a Recording, image: ProcessImage, number: u64) -> io::Result<Self> {
        let name = format!("{}-{}-{number}", image.pid, image.start_ns);
        let path = recording.directory().join(name).with_extension(EXTENSION);
        let mut contents = vec![0; MAPPED_SIZE];
        let mut header = &mut contents[..];
        MAGIC.encode(&mut header);
        [VERSION, image.pid].encode(&mut header);
        image.start_ns.encode(&mut header);

        // Under its final name only when whole, so that a reader never meets half a header.
        let unfinished = path.with_extension("new");
        let file = File::create_new(&unfinished)?;
        let mapping = write_at(&file, &contents, 0)
            .and_then(|()| Mapping::new(&file, MAPPED_SIZE))
            .and_then(|mapping| std::fs::rename(&unfinished, &path).map(|()| mapping))
            .inspect_err(|_| drop(std::fs::remove_file(&unfinished)))?;
        let strings = StringTable::default();
        Ok(Self { recording, path, mapping, strings, spilled: 0, buffered: 0, stopped: false })
    }

    /// The time, for a record.
    #[inline]
    pub fn ticks(&self) -> crate::Ticks {
        self.recording.ticks()
    }

    /// Appends a record, or counts it as lost.
    #[inline(always)]
    pub fn write<R: Record>(&mut self, record: &R) {
        if !self.append(record) {
            self.count_lost(1);
        }
    }

    /// The id of `text` in this stream, good until [`Self::bound_strings`] is called.
    #[inline(always)]
    pub fn intern(&mut self, text: &[u8]) -> StringId {
        self.strings.get(text).unwrap_or_else(|| self.define(text))
    }

    /// Keeps the memory for strings bounded. Call it now and then, while no id is in hand.
    #[inline]
    pub fn bound_strings(&mut self) {
        self.strings.forget_if_large();
    }

    /// Counts records that were dropped before they reached the stream.
    pub fn count_lost(&self, records: u64) {
        self.mapping.counter(LOST).fetch_add(records, Relaxed);
    }

    #[cold]
    fn define(&mut self, text: &[u8]) -> StringId {
        let id = self.strings.insert(text);
        let text = text[..text.len().min(MAX_RECORD_SIZE / 2)].to_vec();
        self.append(&StringDefinition { id, text });
        id
    }

    #[inline(always)]
    fn append<R: Record>(&mut self, record: &R) -> bool {
        let size = record.size();
        let end = self.buffered + 4 + size;
        if end > BUFFER_SIZE || size >= usize::from(LONG) || self.stopped {
            return self.append_to_file(record);
        }
        let mut space = &mut self.mapping.bytes()[HEADER_SIZE + self.buffered..HEADER_SIZE + end];
        R::KIND.encode(&mut space);
        (size as u16).encode(&mut space);
        record.encode(&mut space);
        self.buffered = end;
        // Until this store, a reader does not see the record; after it, the record is whole.
        self.mapping.counter(WRITTEN).store(self.spilled + end as u64, Release);
        true
    }

    #[cold]
    #[inline(never)]
    fn append_to_file<R: Record>(&mut self, record: &R) -> bool {
        if self.stopped || record.size() > MAX_RECORD_SIZE {
            return false;
        }
        let mut frame = vec![0; 8 + record.size()];
        let mut space = &mut frame[..];
        [R::KIND, LONG].encode(&mut space);
        (record.size() as u32).encode(&mut space);
        record.encode(&mut space);
        if let Err(error) = without_cancellation(|| self.spill(&frame)) {
            self.recording.note_failure(&error);
            self.stopped = true;
        }
        !self.stopped
    }

    /// Moves the buffer to the end of the file, followed by `frame`.
    fn spill(&mut self, frame: &[u8]) -> io::Result<()> {
        let file = File::options().write(true).open(&self.path)?;
        let buffer = &self.mapping.bytes()[HEADER_SIZE..][..self.buffered];
        let offset = MAPPED_SIZE as u64 + self.spilled;
        write_at(&file, buffer, offset)?;
        write_at(&file, frame, offset + buffer.len() as u64)?;
        self.spilled += (buffer.len() + frame.len()) as u64;
        self.buffered = 0;
        // `spilled` now exceeds `written`, which a reader takes as an empty buffer.
        self.mapping.counter(SPILLED).store(self.spilled, Release);
        self.recording.compare_clocks_if_due(now_ns());
        Ok(())
    }
}
