//! Finds the tables and the records in rocprofv3's JSON.

use std::path::{Path, PathBuf};

use foldhash::HashSet;
use gable_model::timeline::{Event, EventVisitor, Identity, Process, Source};
use gable_model::{ScanError, Warning, WarningKind};
use serde::de::{IgnoredAny, MapAccess};

use super::ROOT_KEY;
use super::decode::Decoder;
use super::records::{Metadata, Pair};
use crate::json_walk::{Walker, Within, each, each_while, skip, stop, walk};
use crate::trace::error::{LeftOut, cut_short};
use crate::trace::{Section, TraceError};

/// What a JSON file turned out to be.
pub enum JsonFile {
    Rocprofv3(JsonSource),
    /// Chrome's trace format, which rocprof v1 writes.
    Chrome,
}

impl JsonFile {
    pub fn open(path: &Path) -> Result<Self, TraceError> {
        let mut opener = Opener { path, is_rocprofv3: false, found: None };
        let outcome = walk(path, &mut opener, Place::Top);
        match (opener.found, outcome) {
            (Some(file), _) => Ok(file),
            (None, Err(cause)) if opener.is_rocprofv3 || cause.is_io() => {
                Err(TraceError::not_a_trace(
                    path,
                    format!("is cut short or damaged before its first record ({cause})"),
                ))
            }
            (None, _) => Err(TraceError::unknown_format(path)),
        }
    }
}

#[derive(Clone, Copy)]
enum Place {
    Top,
    Process,
    Strings,
    Labels,
    Records,
}

/// Reads only as far as the metadata.
struct Opener<'a> {
    path: &'a Path,
    is_rocprofv3: bool,
    found: Option<JsonFile>,
}

impl Walker for Opener<'_> {
    type Place = Place;

    fn key<'de, A: MapAccess<'de>>(
        &mut self,
        place: Place,
        key: &str,
        object: &mut A,
    ) -> Result<(), A::Error> {
        self.found = Some(match (place, key) {
            (Place::Top, ROOT_KEY) => {
                self.is_rocprofv3 = true;
                return object.next_value_seed(Within(self, Place::Process));
            }
            (Place::Top, "traceEvents") => JsonFile::Chrome,
            (Place::Process, "metadata") => {
                let Metadata { node, pid, init_time, fini_time, command, gable } =
                    object.next_value()?;
                let identity =
                    Identity { pid, hostname: node.hostname, command, ..Identity::default() };
                let mut process =
                    Process { start_ns: init_time, end_ns: fini_time, ..Process::new(identity) };
                gable.restore(&mut process);
                JsonFile::Rocprofv3(JsonSource {
                    path: self.path.to_owned(),
                    process: Box::new(process),
                })
            }
            _ => return skip(object),
        });
        stop()
    }
}

pub struct JsonSource {
    path: PathBuf,
    /// What the metadata says.
    process: Box<Process>,
}

impl Source for JsonSource {
    fn identity(&self) -> &Identity {
        &self.process.identity
    }

    fn scan(&self, visit: EventVisitor<'_>) -> Result<Process, ScanError> {
        let mut reader = Reader {
            decoder: Decoder::new((*self.process).clone()),
            visit,
            seen: HashSet::default(),
            done: HashSet::default(),
            postponed: false,
            is_second_pass: false,
            has_launches: false,
            left_out: LeftOut::default(),
            notes: Vec::new(),
            failure: None,
        };
        let mut outcome = walk(&self.path, &mut reader, Place::Top);
        if reader.postponed && reader.failure.is_none() {
            reader.is_second_pass = true;
            reader.seen = HashSet::default();
            outcome = outcome.and(walk(&self.path, &mut reader, Place::Top));
        }
        if let Some(failure) = reader.failure {
            return Err(failure);
        }
        let mut process = reader.decoder.process;
        process.warnings.extend(reader.left_out.warning(&self.path));
        match reader.notes.last() {
            Some(note) if note == MORE_PROCESSES => {}
            _ => process.warnings.extend(outcome.err().map(|cause| cut_short(&self.path, cause))),
        }
        let note = |text| {
            Warning::new(WarningKind::MissingData, format!("{} {text}", self.path.display()))
        };
        process.warnings.extend(reader.notes.into_iter().map(note));
        Ok(process)
    }
}

const MORE_PROCESSES: &str = "holds more than one process, and only the first was read";

/// The keys of a process that its records refer to.
const TABLES: [&str; 4] = ["agents", "counters", "strings", "kernel_symbols"];

struct Reader<'a> {
    decoder: Decoder,
    visit: EventVisitor<'a>,
    /// The keys of the process met in this pass, and those that have been read in any.
    seen: HashSet<String>,
    done: HashSet<String>,
    /// Whether records came before their tables, as they do once a tool has sorted the keys.
    postponed: bool,
    is_second_pass: bool,
    /// Two arrays may hold the same launches of graphs, and only the first that has any is read.
    has_launches: bool,
    left_out: LeftOut,
    notes: Vec<String>,
    failure: Option<ScanError>,
}

impl Reader<'_> {
    /// Passes an event on, and says whether to go on.
    fn emit(&mut self, array: &str, event: Result<Event, String>) -> bool {
        match event {
            Ok(event) => self.failure = (self.visit)(&self.decoder.process, &event).err(),
            Err(reason) => self.left_out.add(|| format!("in {array}: {reason}")),
        }
        self.failure.is_none()
    }

    fn process_key<'de, A: MapAccess<'de>>(
        &mut self,
        key: &str,
        object: &mut A,
    ) -> Result<(), A::Error> {
        if !self.seen.insert(key.to_owned()) {
            if !self.postponed || self.is_second_pass {
                self.notes.push(MORE_PROCESSES.to_owned());
            }
            return stop();
        }
        let has_records = matches!(key, "buffer_records" | "callback_records");
        let is_ready = self.is_second_pass || TABLES.iter().all(|&table| self.done.contains(table));
        self.postponed |= has_records && !is_ready;
        if (has_records && !is_ready) || !self.done.insert(key.to_owned()) {
            return skip(object);
        }
        let decoder = &mut self.decoder;
        match key {
            "agents" => each(object, |agent| decoder.add_agent(agent)),
            "counters" => each(object, |counter| decoder.add_counter(counter)),
            "kernel_symbols" => each(object, |symbol| decoder.add_symbol(symbol)),
            "strings" => object.next_value_seed(Within(self, Place::Strings)),
            _ if has_records => object.next_value_seed(Within(self, Place::Records)),
            _ => skip(object),
        }
    }

    fn array<'de, A: MapAccess<'de>>(&mut self, key: &str, object: &mut A) -> Result<(), A::Error> {
        let known = Section::ALL.into_iter().find(|section| section.key() == key);
        match known.or((key == "hip_graph").then_some(Section::GraphLaunch)) {
            Some(Section::GraphLaunch) if self.has_launches => skip(object),
            Some(Section::Counter) => {
                each_while(object, |record| match self.decoder.counters(record) {
                    Ok(events) => events.into_iter().all(|event| self.emit(key, Ok(event))),
                    Err(reason) => self.emit(key, Err(reason)),
                })
            }
            Some(section) => each_while(object, |record| {
                self.has_launches |= section == Section::GraphLaunch;
                let event = self.decoder.event(section, &record);
                self.emit(key, event)
            }),
            None => {
                let count = object.next_value::<Vec<IgnoredAny>>()?.len();
                let note =
                    || format!("has {count} {key:?} records, a kind that gable does not read");
                self.notes.extend((count > 0).then(note));
                Ok(())
            }
        }
    }
}

impl Walker for Reader<'_> {
    type Place = Place;

    fn key<'de, A: MapAccess<'de>>(
        &mut self,
        place: Place,
        key: &str,
        object: &mut A,
    ) -> Result<(), A::Error> {
        let decoder = &mut self.decoder;
        match (place, key) {
            (Place::Top, ROOT_KEY) => object.next_value_seed(Within(self, Place::Process)),
            (Place::Process, _) => self.process_key(key, object),
            (Place::Strings, "buffer_records") => each(object, |kind| decoder.add_kind(kind)),
            (Place::Strings, "marker_api") => {
                each(object, |Pair { key, value }: Pair<u64, String>| {
                    decoder.add_marker(key, &value)
                })
            }
            (Place::Strings, "correlation_id") => {
                object.next_value_seed(Within(self, Place::Labels))
            }
            (Place::Labels, "external") => {
                each(object, |Pair { key, value }: Pair<u64, String>| {
                    decoder.add_label(key, &value)
                })
            }
            (Place::Records, _) => self.array(key, object),
            _ => skip(object),
        }
    }
}
