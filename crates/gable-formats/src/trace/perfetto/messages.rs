//! The few messages of Perfetto's `trace.proto` that gable writes, with their field numbers.

use prost::Message;

pub const SLICE_BEGIN: u32 = 1;
pub const SLICE_END: u32 = 2;
pub const INSTANT: u32 = 3;
pub const COUNTER: u32 = 4;

/// Flags of a packet: it starts a sequence, or it refers to names interned in its sequence.
pub const STATE_CLEARED: u32 = 1;
pub const NEEDS_STATE: u32 = 2;

/// A file is this message with `packet` repeated, which is the same as many of these in a row.
#[derive(Message)]
pub struct Trace {
    #[prost(message, required, tag = "1")]
    pub packet: Packet,
}

#[derive(Message)]
pub struct Packet {
    #[prost(uint64, optional, tag = "8")]
    pub timestamp: Option<u64>,
    #[prost(uint32, tag = "10")]
    pub sequence: u32,
    #[prost(message, optional, tag = "11")]
    pub event: Option<TrackEvent>,
    #[prost(message, optional, tag = "12")]
    pub interned: Option<InternedData>,
    #[prost(uint32, tag = "13")]
    pub flags: u32,
    #[prost(message, optional, boxed, tag = "60")]
    pub track: Option<Box<TrackDescriptor>>,
    #[prost(message, optional, tag = "66")]
    pub sample: Option<PerfSample>,
}

#[derive(Message)]
pub struct TrackEvent {
    #[prost(uint64, tag = "3")]
    pub category: u64,
    #[prost(message, repeated, tag = "4")]
    pub annotations: Vec<Annotation>,
    #[prost(uint32, tag = "9")]
    pub kind: u32,
    #[prost(uint64, tag = "10")]
    pub name: u64,
    #[prost(uint64, tag = "11")]
    pub track: u64,
    #[prost(double, optional, tag = "44")]
    pub value: Option<f64>,
    #[prost(fixed64, repeated, packed = "false", tag = "47")]
    pub flows: Vec<u64>,
    #[prost(fixed64, optional, tag = "48")]
    pub ending_flow: Option<u64>,
}

#[derive(Message)]
pub struct Annotation {
    #[prost(uint64, tag = "1")]
    pub name: u64,
    #[prost(uint64, optional, tag = "3")]
    pub number: Option<u64>,
    #[prost(double, optional, tag = "5")]
    pub real: Option<f64>,
    /// One of [`InternedData::annotation_texts`].
    #[prost(uint64, optional, tag = "17")]
    pub text: Option<u64>,
}

#[derive(Message)]
pub struct InternedData {
    #[prost(message, repeated, tag = "1")]
    pub categories: Vec<InternedName>,
    #[prost(message, repeated, tag = "2")]
    pub event_names: Vec<InternedName>,
    #[prost(message, repeated, tag = "3")]
    pub annotation_names: Vec<InternedName>,
    #[prost(message, repeated, tag = "5")]
    pub function_names: Vec<InternedName>,
    #[prost(message, repeated, tag = "6")]
    pub frames: Vec<StackFrame>,
    #[prost(message, repeated, tag = "7")]
    pub callstacks: Vec<Callstack>,
    #[prost(message, repeated, tag = "17")]
    pub mapping_paths: Vec<InternedName>,
    #[prost(message, repeated, tag = "19")]
    pub mappings: Vec<StackMapping>,
    #[prost(message, repeated, tag = "29")]
    pub annotation_texts: Vec<InternedName>,
}

#[derive(Message)]
pub struct InternedName {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(string, required, tag = "2")]
    pub name: String,
}

#[derive(Message)]
pub struct TrackDescriptor {
    #[prost(uint64, tag = "1")]
    pub uuid: u64,
    #[prost(string, optional, tag = "2")]
    pub name: Option<String>,
    #[prost(message, optional, tag = "3")]
    pub process: Option<ProcessDescriptor>,
    #[prost(message, optional, tag = "4")]
    pub thread: Option<ThreadDescriptor>,
    #[prost(uint64, optional, tag = "5")]
    pub parent: Option<u64>,
    #[prost(message, optional, tag = "8")]
    pub counter: Option<CounterDescriptor>,
}

#[derive(Message)]
pub struct ProcessDescriptor {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(string, repeated, tag = "2")]
    pub cmdline: Vec<String>,
    #[prost(string, tag = "6")]
    pub name: String,
}

#[derive(Message)]
pub struct ThreadDescriptor {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(uint32, tag = "2")]
    pub tid: u32,
    #[prost(string, optional, tag = "5")]
    pub name: Option<String>,
}

#[derive(Message)]
pub struct CounterDescriptor {
    #[prost(string, tag = "6")]
    pub unit: String,
}

#[derive(Message)]
pub struct PerfSample {
    #[prost(uint32, tag = "2")]
    pub pid: u32,
    #[prost(uint32, tag = "3")]
    pub tid: u32,
    #[prost(uint64, tag = "4")]
    pub callstack: u64,
}

#[derive(Message)]
pub struct Callstack {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, repeated, packed = "false", tag = "2")]
    pub frames: Vec<u64>,
}

#[derive(Message)]
pub struct StackFrame {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub function: u64,
    #[prost(uint64, tag = "3")]
    pub mapping: u64,
}

#[derive(Message)]
pub struct StackMapping {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, repeated, packed = "false", tag = "7")]
    pub path: Vec<u64>,
}
