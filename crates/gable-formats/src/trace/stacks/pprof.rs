//! pprof's `profile.proto`, with files, lines and inlining, and labels for process and thread.

use std::collections::BTreeMap;
use std::path::PathBuf;

use foldhash::HashMap;
use gable_model::ScanError;
use gable_model::timeline::{Activity, ContextId, Process, StringId, Strings, Weight};
use prost::Message;

use crate::trace::write::{Part, Writer};

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(uint64, tag = "10")]
    duration_ns: u64,
    #[prost(message, optional, tag = "11")]
    period_type: Option<ValueType>,
    #[prost(uint64, tag = "12")]
    period: u64,
}

#[derive(Clone, Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    /// Innermost first.
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<Label>,
}

#[derive(Message)]
struct Label {
    #[prost(uint64, tag = "1")]
    key: u64,
    #[prost(uint64, tag = "2")]
    text: u64,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "5")]
    file: u64,
    /// Keeps pprof from looking for the binary.
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    /// The inlined functions, innermost first, and then the one that holds them.
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint32, tag = "2")]
    line: u32,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}

#[derive(Default)]
pub struct PprofWriter {
    path: PathBuf,
    profile: Profile,
    strings: Strings,
    mappings: HashMap<u64, u64>,
    functions: HashMap<(u64, u64), u64>,
    locations: HashMap<(u64, Vec<Line>), u64>,
    has_waiting: bool,
}

impl PprofWriter {
    pub fn new(path: PathBuf) -> Self {
        let mut writer = Self { path, ..Self::default() };
        // The format requires this to be the first string.
        writer.text("");
        writer
    }

    fn text(&mut self, text: &str) -> u64 {
        self.strings.intern(text).index() as u64
    }

    fn name(&mut self, process: &Process, name: Option<StringId>) -> u64 {
        name.map_or(0, |name| self.text(&process.strings[name]))
    }

    /// The location at the top of a stack, and the stack below it.
    fn location(&mut self, process: &Process, stack: ContextId) -> (u64, Option<ContextId>) {
        let mut lines = Vec::new();
        let mut below = None;
        for stack in process.contexts.outwards(stack) {
            let frame = process.contexts.frame(stack);
            let name = self.name(process, Some(frame.function));
            let file = self.name(process, frame.file);
            let id = self.functions.len() as u64 + 1;
            let function = *self.functions.entry((name, file)).or_insert(id);
            self.profile.functions.extend((function == id).then_some(Function { id, name, file }));
            lines.push(Line { function, line: frame.line.unwrap_or(0) });
            below = process.contexts.caller(stack);
            if !frame.inlined {
                break;
            }
        }
        let file = self.name(process, process.contexts.frame(stack).module);
        let id = self.mappings.len() as u64 + 1;
        let mapping = *self.mappings.entry(file).or_insert(id);
        self.profile.mappings.extend((mapping == id).then_some(Mapping {
            id,
            file,
            has_functions: true,
        }));
        let id = self.locations.len() as u64 + 1;
        let location = *self.locations.entry((mapping, lines.clone())).or_insert(id);
        self.profile.locations.extend((location == id).then_some(Location { id, mapping, lines }));
        (location, below)
    }
}

impl Writer for PprofWriter {
    fn add(&mut self, part: &Part<'_>) -> Result<(), ScanError> {
        let process = &part.trace.process;
        let mut weights = BTreeMap::<_, Weight>::new();
        part.trace.try_for_each_sampled(|event| {
            if let Activity::Sample(sample) = event.activity {
                self.profile.period = event.duration_ns();
                self.has_waiting |= sample.waiting;
                let weight = Weight { samples: 1, ns: event.duration_ns(), waiting_ns: 0 };
                *weights.entry((sample.stack, event.thread)).or_default() += weight;
            }
            Ok(())
        })?;
        let (start_ns, end_ns) = part.trace.census.extent_ns.unwrap_or_default();
        self.profile.duration_ns = self.profile.duration_ns.max(end_ns - start_ns);
        let title = process.identity.title();
        let mut known = HashMap::default();
        for ((stack, thread), weight) in weights {
            let mut locations = Vec::new();
            let mut rest = Some(stack);
            while let Some(stack) = rest {
                let (location, below) =
                    *known.entry(stack).or_insert_with(|| self.location(process, stack));
                locations.push(location);
                rest = below;
            }
            let name = process.thread_names.get(&thread).map_or("thread", String::as_str);
            let labels = [("process", &title), ("thread", &format!("{name} {thread}"))]
                .map(|(key, text)| Label { key: self.text(key), text: self.text(text) });
            let values = vec![weight.samples, weight.ns];
            self.profile.samples.push(Sample { locations, values, labels: labels.into() });
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Vec<PathBuf>, ScanError> {
        if self.profile.samples.is_empty() {
            return Err(super::no_samples(&self.path));
        }
        let clock = if self.has_waiting { "wall" } else { "cpu" };
        let [count, time] = [("samples", "count"), (clock, "nanoseconds")]
            .map(|(name, unit)| ValueType { name: self.text(name), unit: self.text(unit) });
        let Self { path, mut profile, strings, .. } = *self;
        profile.period_type = Some(time.clone());
        profile.sample_types = vec![count, time];
        profile.strings = strings.iter().map(|(_, text)| text.to_owned()).collect();
        // pprof takes the first mapping for the program.
        profile.mappings.sort_by_key(|mapping| {
            let path = &profile.strings[mapping.file as usize];
            !path.starts_with('/') || path.contains(".so")
        });
        super::write_packed(path, |out| out.write_all(&profile.encode_to_vec()))
    }
}
