//! The packets of a Perfetto file, with the fields that gable reads. Names need not be UTF-8.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use prost::Message;

use crate::delimited::Input;
use crate::trace::foreign::builder::Halt;

/// The key of the file's one field, which is repeated.
pub const PACKET_KEY: u8 = b'\n';
const MOST_PACKET_BYTES: u64 = 256 << 20;

#[derive(Message)]
pub struct Packet {
    #[prost(message, optional, tag = "6")]
    pub clocks: Option<Clocks>,
    #[prost(uint64, optional, tag = "8")]
    pub timestamp: Option<u64>,
    #[prost(uint32, tag = "10")]
    pub sequence: u32,
    #[prost(message, optional, tag = "11")]
    pub event: Option<TrackEvent>,
    #[prost(message, optional, tag = "12")]
    pub interned: Option<Interned>,
    #[prost(uint32, tag = "13")]
    pub flags: u32,
    #[prost(bytes, optional, tag = "50")]
    compressed: Option<Vec<u8>>,
    #[prost(uint32, optional, tag = "58")]
    pub clock: Option<u32>,
    #[prost(message, optional, tag = "59")]
    pub defaults: Option<Defaults>,
    #[prost(message, optional, tag = "60")]
    pub track: Option<Track>,
    #[prost(bytes, optional, tag = "66")]
    pub sample: Option<Vec<u8>>,
}

#[derive(Message)]
pub struct Clocks {
    #[prost(message, repeated, tag = "1")]
    pub all: Vec<Clock>,
}

#[derive(Clone, Message)]
pub struct Clock {
    #[prost(uint32, tag = "1")]
    pub id: u32,
    #[prost(uint64, tag = "2")]
    pub timestamp: u64,
    #[prost(bool, tag = "3")]
    pub is_incremental: bool,
    #[prost(uint64, optional, tag = "4")]
    pub unit_ns: Option<u64>,
}

#[derive(Message)]
pub struct Defaults {
    #[prost(message, optional, tag = "11")]
    pub event: Option<TrackEvent>,
    #[prost(uint32, optional, tag = "58")]
    pub clock: Option<u32>,
}

#[derive(Message)]
pub struct TrackEvent {
    #[prost(uint64, repeated, packed = "false", tag = "3")]
    pub category_ids: Vec<u64>,
    #[prost(message, repeated, tag = "4")]
    pub annotations: Vec<Annotation>,
    #[prost(uint32, tag = "9")]
    pub kind: u32,
    #[prost(uint64, optional, tag = "10")]
    pub name_id: Option<u64>,
    #[prost(uint64, optional, tag = "11")]
    pub track: Option<u64>,
    #[prost(bytes, repeated, tag = "22")]
    pub categories: Vec<Vec<u8>>,
    #[prost(bytes, optional, tag = "23")]
    pub name: Option<Vec<u8>>,
    #[prost(int64, optional, tag = "30")]
    pub count: Option<i64>,
    #[prost(double, optional, tag = "44")]
    pub value: Option<f64>,
}

#[derive(Message)]
pub struct Annotation {
    #[prost(uint64, optional, tag = "1")]
    pub name_id: Option<u64>,
    #[prost(uint64, optional, tag = "3")]
    pub unsigned: Option<u64>,
    #[prost(uint64, optional, tag = "4")]
    pub signed: Option<u64>,
    #[prost(bytes, optional, tag = "6")]
    pub text: Option<Vec<u8>>,
    #[prost(bytes, optional, tag = "10")]
    pub name: Option<Vec<u8>>,
}

#[derive(Message)]
pub struct Interned {
    #[prost(message, repeated, tag = "1")]
    pub categories: Vec<Name>,
    #[prost(message, repeated, tag = "2")]
    pub events: Vec<Name>,
    #[prost(message, repeated, tag = "3")]
    pub annotations: Vec<Name>,
}

#[derive(Message)]
pub struct Name {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(bytes, tag = "2")]
    pub text: Vec<u8>,
}

#[derive(Message)]
pub struct Track {
    #[prost(uint64, tag = "1")]
    pub uuid: u64,
    #[prost(bytes, optional, tag = "2")]
    pub name: Option<Vec<u8>>,
    #[prost(message, optional, tag = "3")]
    pub process: Option<ProcessTrack>,
    #[prost(message, optional, tag = "4")]
    pub thread: Option<ThreadTrack>,
    #[prost(uint64, optional, tag = "5")]
    pub parent: Option<u64>,
    #[prost(message, optional, tag = "8")]
    pub counter: Option<CounterTrack>,
    #[prost(bytes, optional, tag = "10")]
    pub static_name: Option<Vec<u8>>,
}

#[derive(Message)]
pub struct ProcessTrack {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(bytes, repeated, tag = "2")]
    pub command: Vec<Vec<u8>>,
}

#[derive(Message)]
pub struct ThreadTrack {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(uint32, tag = "2")]
    pub tid: u32,
    #[prost(bytes, optional, tag = "5")]
    pub name: Option<Vec<u8>>,
}

#[derive(Message)]
pub struct CounterTrack {
    #[prost(uint32, tag = "3")]
    pub unit: u32,
    #[prost(int64, optional, tag = "4")]
    pub multiplier: Option<i64>,
    #[prost(bytes, optional, tag = "6")]
    pub unit_name: Option<Vec<u8>>,
}

fn varint(input: &mut dyn BufRead) -> io::Result<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let mut byte = [0];
        input.read_exact(&mut byte)?;
        number |= u64::from(byte[0] & 0x7f) << shift;
        if byte[0] < 0x80 {
            break;
        }
    }
    Ok(number)
}

type Visitor<'a> = &'a mut dyn FnMut(Packet) -> Result<(), Halt>;

fn each_in(input: &mut dyn BufRead, may_unpack: bool, visit: Visitor<'_>) -> Result<(), Halt> {
    let mut bytes = Vec::new();
    while !input.fill_buf()?.is_empty() {
        let key = varint(input)?;
        // Omnitrace ends its files with a piece of an earlier packet.
        if key == 0 && input.fill_buf()?.len() < 64 {
            break;
        }
        let length = varint(input)?;
        if key != u64::from(PACKET_KEY) || length > MOST_PACKET_BYTES {
            return Err(io::Error::other("something that is no packet follows").into());
        }
        bytes.clear();
        if input.take(length).read_to_end(&mut bytes)? < length as usize {
            return Err(io::Error::other("its last packet is not whole").into());
        }
        let mut packet = Packet::decode(&bytes[..])?;
        match packet.compressed.take().filter(|_| may_unpack) {
            Some(packed) => {
                let unpacked = flate2::read::ZlibDecoder::new(&packed[..]).take(MOST_PACKET_BYTES);
                each_in(&mut BufReader::new(unpacked), false, visit)?;
            }
            None => visit(packet)?,
        }
    }
    Ok(())
}

pub fn each(path: &Path, visit: Visitor<'_>) -> Result<(), Halt> {
    each_in(&mut BufReader::with_capacity(1 << 16, Input::open(path)?.text), true, visit)
}
