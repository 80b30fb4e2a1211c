//! Cutting the text of a Chrome trace into events, on every core and in bounded memory.
//!
//! A block is cut where an event seems to end. If that was inside one, its text joins the next piece.

use std::borrow::Cow;
use std::io::{self, Read};
use std::path::Path;

use memchr::memmem;
use rayon::prelude::*;
use serde::de::IgnoredAny;
use serde_json::Deserializer;

use super::records::Record;
use crate::delimited::Input;
use crate::trace::foreign::builder::Halt;

const PIECE_BYTES: usize = if cfg!(test) { 200 } else { 256 << 10 };
const PIECES_OF_BLOCK: usize = 8;
/// Of one event, and of all that comes before or after the events.
const MOST_BYTES: usize = 64 << 20;
const KEY: &[u8] = b"\"traceEvents\"";

/// A trace whose text has been read as far as its first event.
pub struct Text {
    input: Box<dyn Read + Send>,
    /// What comes before the events, made a whole object.
    pub head: Vec<u8>,
    /// Read, and not yet parsed.
    pub pending: Vec<u8>,
    /// How the input has ended, if it has.
    ending: Option<io::Result<()>>,
}

/// Takes each event, or why one cannot be read, and says whether to go on.
pub type Visitor<'a> = &'a mut dyn FnMut(Result<&Record<'_>, &str>) -> Result<bool, Halt>;

#[derive(Default)]
struct Piece<'a> {
    records: Vec<Result<Record<'a>, String>>,
    /// The beginning of an event that goes on in the next piece.
    rest: &'a str,
    /// What follows the array, if that has ended.
    tail: Option<&'a str>,
}

fn too_long() -> io::Error {
    io::Error::other(format!("a part of it is over {} MiB", MOST_BYTES >> 20))
}

/// Where the first thing that looks like an event begins after another.
fn next_event(text: &[u8]) -> Option<usize> {
    memchr::memchr_iter(b'}', text).find_map(|end| {
        let next = text[end + 1..].trim_ascii_start().strip_prefix(b",")?.trim_ascii_start();
        next.starts_with(b"{").then_some(text.len() - next.len())
    })
}

fn parse(mut text: &str) -> Piece<'_> {
    let mut piece = Piece::default();
    loop {
        text = text.trim_start_matches([',', ' ', '\n', '\r', '\t']);
        if let Some(tail) = text.strip_prefix(']') {
            return Piece { tail: Some(tail), ..piece };
        }
        match Record::split(text) {
            _ if text.is_empty() => return piece,
            Some((record, rest)) => {
                piece.records.push(Ok(record));
                text = rest;
            }
            None => {
                // It may be sound JSON of another shape. Otherwise its end can only be guessed.
                let mut values = Deserializer::from_str(text).into_iter::<IgnoredAny>();
                let length = match values.next() {
                    Some(Ok(_)) => Some(values.byte_offset()),
                    Some(Err(error)) if error.is_eof() => None,
                    _ => next_event(text.as_bytes()),
                };
                let Some(length) = length else { return Piece { rest: text, ..piece } };
                let start = &text[..text.floor_char_boundary(length.min(80))];
                let start = Vec::from_iter(start.split_whitespace()).join(" ");
                piece.records.push(Err(format!("{start} is no sound object of JSON")));
                text = &text[length..];
            }
        }
    }
}

fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    std::str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

pub fn reopen(path: &Path) -> io::Result<Text> {
    Text::open(path)?.ok_or_else(|| io::Error::other("it has changed"))
}

impl Text {
    /// `None` if the file has no array of events.
    pub fn open(path: &Path) -> io::Result<Option<Self>> {
        let input = Input::open(path)?.text;
        let mut text = Self { input, head: b"{}".into(), pending: Vec::new(), ending: None };
        loop {
            text.read(text.pending.len().max(PIECE_BYTES));
            let is_bare = text.pending.trim_ascii_start().starts_with(b"[");
            let key = if is_bare { Some(0) } else { memmem::find(&text.pending, KEY) };
            if let Some(start) =
                key.and_then(|key| Some(key + memchr::memchr(b'[', &text.pending[key..])?))
            {
                let head = Vec::from_iter(text.pending.drain(..=start));
                if !is_bare {
                    text.head = [&head[..], b"]}"].concat();
                }
                return Ok(Some(text));
            }
            match text.ending {
                Some(ending) => return ending.map(|()| None),
                None if text.pending.len() > MOST_BYTES => return Err(too_long()),
                None => {}
            }
        }
    }

    fn read(&mut self, bytes: usize) {
        if self.ending.is_none() {
            self.pending.reserve(bytes);
            match (&mut self.input).take(bytes as u64).read_to_end(&mut self.pending) {
                Ok(count) if count == bytes => {}
                outcome => self.ending = Some(outcome.map(drop)),
            }
        }
    }

    /// Where the pieces of what is pending end.
    fn cuts(&self) -> Vec<usize> {
        let after = |&cut: &usize| {
            let from = cut + PIECE_BYTES;
            Some(from + next_event(self.pending.get(from..)?)?)
        };
        let cuts = std::iter::successors(Some(0), after);
        cuts.chain(self.ending.is_some().then_some(self.pending.len())).collect()
    }

    /// Visits the events, and gives what follows them as an object. That is empty if the visitor stopped.
    pub fn events(mut self, visit: Visitor<'_>) -> Result<Vec<u8>, Halt> {
        let mut rest = String::new();
        loop {
            self.read(PIECES_OF_BLOCK * PIECE_BYTES);
            let cuts = self.cuts();
            let spans = Vec::from_iter(cuts.array_windows().map(|&[start, end]| start..end));
            let texts: Vec<_> =
                spans.par_iter().map(|it| lossy(&self.pending[it.clone()])).collect();
            let pieces: Vec<_> = texts.par_iter().map(|text| parse(text)).collect();
            for ((text, piece), span) in texts.iter().zip(pieces).zip(spans) {
                let joined = (!rest.is_empty()).then(|| std::mem::take(&mut rest) + text);
                let piece = joined.as_deref().map_or(piece, parse);
                for record in &piece.records {
                    if !visit(record.as_ref().map_err(String::as_str))? {
                        return Ok(b"{}".into());
                    }
                }
                if let Some(tail) = piece.tail {
                    let mut tail =
                        [b"{\"\":0", tail.as_bytes(), &self.pending[span.end..]].concat();
                    // What comes after the events is not worth a warning.
                    let _ = self.input.take(MOST_BYTES as u64).read_to_end(&mut tail);
                    return Ok(tail);
                }
                rest = piece.rest.to_owned();
            }
            drop(texts);
            self.pending.drain(..cuts[cuts.len() - 1]);
            match self.ending {
                Some(Err(error)) => return Err(error.into()),
                // The format lets a bare array go without its end.
                Some(Ok(())) if rest.is_empty() && self.head == b"{}" => return Ok(self.head),
                Some(Ok(())) => {
                    return Err(io::Error::other("its list of events has no end").into());
                }
                None if self.pending.len() + rest.len() > MOST_BYTES => {
                    return Err(too_long().into());
                }
                None => {}
            }
        }
    }
}
