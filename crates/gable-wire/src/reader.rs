//! Reading a stream back, in bounded memory.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Chain, Cursor, ErrorKind, Read, Seek, SeekFrom, Take};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use crate::layout::{BUFFER_SIZE, HEADER_SIZE, LONG, MAGIC, MAPPED_SIZE, MAX_RECORD_SIZE, SPILLED};
use crate::recording::{check_signature, invalid};
use crate::records::{StringDefinition, Thread};
use crate::{Field, ProcessImage, Record, StringId};

type SpilledThenBuffered = Chain<Take<BufReader<File>>, Cursor<Vec<u8>>>;

/// The records that a stream held when it was opened. Its writer may be alive, or long dead.
pub struct StreamReader {
    image: ProcessImage,
    lost: u64,
    length: u64,
    input: Take<SpilledThenBuffered>,
    cut_short: bool,
    payload: Vec<u8>,
    strings: Vec<Arc<str>>,
    tid: u32,
}

/// One record, not yet decoded.
pub struct Frame<'a> {
    /// The [`Record::KIND`]. Skip the kinds you do not know.
    pub kind: u16,
    /// The thread that wrote it.
    pub tid: u32,
    payload: &'a [u8],
    strings: &'a [Arc<str>],
}

impl<'a> Frame<'a> {
    /// The record, which must be of this frame's kind.
    pub fn decode<R: Record>(&self) -> io::Result<R> {
        debug_assert_eq!(self.kind, R::KIND);
        decode(self.payload)
    }

    /// The text of a string that the record refers to.
    pub fn string(&self, id: StringId) -> io::Result<&'a Arc<str>> {
        self.strings.get(id.0 as usize).ok_or_else(damaged)
    }
}

impl StreamReader {
    /// Opens one of [`Recording::stream_paths`](crate::Recording::stream_paths).
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut file = File::open(path)?;
        let (header, mut buffer) = snapshot(&file)?;
        let mut fields = &header[..];
        check_signature(&mut fields, MAGIC)?;
        let pid = decode(fields)?;
        let [start_ns, spilled, written, lost]: [u64; 4] = decode(&fields[size_of::<u32>()..])?;

        // The buffer continues the spilled records, so it is of no use if their end is missing.
        let whole = file.metadata()?.len().saturating_sub(MAPPED_SIZE as u64) >= spilled;
        let buffered = written.saturating_sub(spilled) as usize;
        let cut_short = !whole || buffer.len() < buffered;
        buffer.truncate(if whole { buffered } else { 0 });
        file.seek(SeekFrom::Start(MAPPED_SIZE as u64))?;
        let file = BufReader::with_capacity(1 << 16, file);
        let length = spilled.max(written);
        Ok(Self {
            length,
            image: ProcessImage { start_ns, pid },
            lost,
            input: file.take(spilled).chain(Cursor::new(buffer)).take(length),
            cut_short,
            payload: Vec::new(),
            strings: Vec::new(),
            tid: pid,
        })
    }

    /// Whose stream this is.
    pub fn image(&self) -> ProcessImage {
        self.image
    }

    /// How many records its writer dropped.
    pub fn lost(&self) -> u64 {
        self.lost
    }

    /// How many bytes of records it held when it was opened.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// Reads no further than an earlier [`Self::length`], so that a growing stream gives the same
    /// records each time. Call it before the first record.
    pub fn stop_at(&mut self, length: u64) {
        self.input.set_limit(length);
    }

    /// The next record. After an error the rest of the stream is unreadable, but the records
    /// before it were whole.
    pub fn next_frame(&mut self) -> io::Result<Option<Frame<'_>>> {
        loop {
            if self.input.fill_buf()?.is_empty() {
                return if self.cut_short { Err(cut_short()) } else { Ok(None) };
            }
            let kind = self.read_frame().map_err(cut_short_at_end_of_file)?;
            match kind {
                StringDefinition::KIND => {
                    self.define(decode(&self.payload)?)?;
                    continue;
                }
                Thread::KIND => self.tid = decode::<Thread>(&self.payload)?.tid,
                _ => {}
            }
            let payload = &self.payload;
            let strings = &self.strings;
            return Ok(Some(Frame { kind, tid: self.tid, payload, strings }));
        }
    }

    fn read_frame(&mut self) -> io::Result<u16> {
        let mut word = [0; 4];
        self.input.read_exact(&mut word)?;
        let [kind, short_size]: [u16; 2] = decode(&word)?;
        let mut size = usize::from(short_size);
        if short_size == LONG {
            self.input.read_exact(&mut word)?;
            size = u32::from_le_bytes(word) as usize;
        }
        if kind == 0 || size > MAX_RECORD_SIZE {
            return Err(damaged());
        }
        self.payload.resize(size, 0);
        self.input.read_exact(&mut self.payload)?;
        Ok(kind)
    }

    fn define(&mut self, StringDefinition { id, text }: StringDefinition) -> io::Result<()> {
        // Ids count up from 0, and begin again when the writer forgets its table.
        self.strings.truncate(id.0 as usize);
        if self.strings.len() != id.0 as usize {
            return Err(damaged());
        }
        self.strings.push(String::from_utf8_lossy(&text).into());
        Ok(())
    }
}

/// The header and the buffer as they were at one moment, though the writer may be spilling.
fn snapshot(mut file: &File) -> io::Result<([u8; HEADER_SIZE], Vec<u8>)> {
    loop {
        let mut header = [0; HEADER_SIZE];
        let mut buffer = Vec::new();
        let mut spilled = [0; 8];
        file.rewind()?;
        file.read_exact(&mut header).map_err(cut_short_at_end_of_file)?;
        file.take(BUFFER_SIZE as u64).read_to_end(&mut buffer)?;
        file.read_exact_at(&mut spilled, SPILLED as u64)?;
        if header[SPILLED..].starts_with(&spilled) {
            return Ok((header, buffer));
        }
    }
}

fn decode<T: Field>(mut bytes: &[u8]) -> io::Result<T> {
    T::decode(&mut bytes).ok_or_else(damaged)
}

fn damaged() -> io::Error {
    invalid("a record is damaged")
}

fn cut_short() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "the file is cut short")
}

fn cut_short_at_end_of_file(error: io::Error) -> io::Error {
    if error.kind() == ErrorKind::UnexpectedEof { cut_short() } else { error }
}
