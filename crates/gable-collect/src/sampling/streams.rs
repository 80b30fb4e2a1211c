//! Names the sampled frames and appends them to the recording. Reading debug information can take
//! seconds, so this has a thread of its own.

use std::cell::Cell;
use std::collections::HashMap;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Once};
use std::time::{Duration, SystemTime};

use gable_binary::{Binary, Location, Module, ModuleId, SourceFrame, Symbolizer};
use gable_cpython::Interpreter;
use gable_model::timeline::NodeId;
use gable_wire::records::markers::ThreadName;
use gable_wire::records::sampling::{
    PYTHON_MARK, PythonFrame, SensorValue, StackFrame, StackSample, Usage,
};
use gable_wire::records::{Notice, Process};
use gable_wire::{ProcessImage, Recording, StreamWriter};

use super::perf_map::PerfMap;
use super::sensors::Reading;
use super::settings::Root;

/// A helper such as `env` is not worth a note on its missing names until it has this many samples.
const NOTABLE_SAMPLES: u64 = 20;
/// How long the program may have run when this thread begins.
const HEAD_START: Duration = Duration::from_secs(10);

/// One step of a call stack: an instruction, or a remark in its place.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum StackStep {
    At(Location),
    /// A line of the Python function that has this number.
    Python {
        function: u32,
        line: u32,
    },
    Cut,
    Unknown,
    Kernel,
    Queued,
}

impl StackStep {
    pub fn module(self) -> Option<ModuleId> {
        if let Self::At(location) = self { location.module } else { None }
    }

    fn remark(self) -> &'static str {
        match self {
            Self::At(_) => "[generated code]",
            Self::Python { .. } => "",
            Self::Cut => "[stack cut]",
            Self::Unknown => "[unknown callers]",
            Self::Kernel => "[kernel]",
            Self::Queued => "[waiting for a processor]",
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
pub struct PythonFunction {
    pub name: String,
    pub file: String,
    pub first_line: u32,
}

#[derive(Clone)]
pub struct Description {
    pub image: ProcessImage,
    pub parent_pid: u32,
    pub birth: u64,
    pub command: Vec<Vec<u8>>,
}

pub enum Message {
    /// Comes before all else about a process image.
    Begin(Box<Description>),
    /// The next of the image's stacks, which count from 0.
    Stack {
        pid: u32,
        caller: Option<NodeId>,
        step: StackStep,
        module: Option<Arc<Module>>,
    },
    /// The same for one that ends in Python.
    PythonStack {
        pid: u32,
        caller: Option<NodeId>,
        function: Arc<PythonFunction>,
        line: u32,
    },
    /// Its `stack` is in the numbers of [`Message::Stack`].
    Sample {
        pid: u32,
        sample: StackSample,
    },
    Usage {
        pid: u32,
        usage: Usage,
    },
    Sensors {
        pid: u32,
        time_ns: u64,
        readings: Vec<Reading>,
    },
    ThreadName {
        pid: u32,
        tid: u32,
        name: String,
    },
    Note {
        pid: u32,
        text: String,
    },
    End {
        pid: u32,
    },
}

impl Message {
    fn pid(&self) -> u32 {
        match self {
            Self::Begin(description) => description.image.pid,
            Self::Stack { pid, .. }
            | Self::PythonStack { pid, .. }
            | Self::Sample { pid, .. }
            | Self::Usage { pid, .. }
            | Self::Sensors { pid, .. }
            | Self::ThreadName { pid, .. }
            | Self::Note { pid, .. }
            | Self::End { pid } => *pid,
        }
    }
}

/// Writes messages until their sender is gone.
pub fn write(recording: &Recording, root: Root, messages: Receiver<Vec<Message>>) {
    let mut streams = HashMap::new();
    let mut names = Names::default();
    let marking = Once::new();
    let since = SystemTime::now() - HEAD_START;
    // The runtime numbers an image's streams upwards from 0.
    let mut numbers = (0..=u64::MAX).rev();
    for message in messages.into_iter().flatten() {
        let pid = message.pid();
        if matches!(message, Message::PythonStack { .. }) {
            // Without it, only the first screen lacks the steps.
            marking.call_once(|| drop(File::create(recording.directory().join(PYTHON_MARK))));
        }
        match (message, streams.get_mut(&pid)) {
            (Message::Begin(description), _) => {
                match Stream::begin(
                    recording,
                    &description,
                    root,
                    since,
                    numbers.next().unwrap_or_default(),
                ) {
                    Ok(stream) => drop(streams.insert(pid, stream)),
                    Err(error) => recording.note_failure(&error),
                }
            }
            (Message::End { .. }, _) => drop(streams.remove(&pid)),
            (message, Some(stream)) => stream.add(message, &mut names),
            (_, None) => recording.count_lost(1),
        }
    }
}

/// Begins a stream that says which process it is of.
pub fn introduce<'a>(
    recording: &'a Recording,
    of: &Description,
    number: u64,
) -> std::io::Result<StreamWriter<'a>> {
    let mut writer = StreamWriter::create(recording, of.image, number)?;
    let command = of.command.iter().map(|word| writer.intern(word)).collect();
    writer.write(&Process { parent_pid: of.parent_pid, birth: of.birth, command });
    Ok(writer)
}

struct Stream<'a> {
    writer: StreamWriter<'a>,
    /// The number in the stream of each of the collector's stacks, which have no inlined frames.
    /// With it, the innermost module on the stack whose names are missing.
    stacks: Vec<(u32, Option<Rc<Lack>>)>,
    /// Whether this is the program that the user named.
    is_root: bool,
    generated: PerfMap,
    frames: u32,
    notes: Vec<String>,
}

impl<'a> Stream<'a> {
    fn begin(
        recording: &'a Recording,
        of: &Description,
        root: Root,
        since: SystemTime,
        number: u64,
    ) -> std::io::Result<Self> {
        let writer = introduce(recording, of, number)?;
        let is_root = root.is(of.image.pid, of.parent_pid);
        let generated = PerfMap::of(of.image.pid, since);
        Ok(Self { writer, is_root, generated, stacks: Vec::new(), frames: 0, notes: Vec::new() })
    }

    fn add(&mut self, message: Message, names: &mut Names) {
        self.writer.bound_strings();
        match message {
            Message::Stack { caller, step, module, .. } => {
                let (mut caller, outer_lack) =
                    caller.map(|at| self.stacks[at.index()].clone()).unwrap_or_default();
                let path = module.as_ref().map(|module| module.path().as_os_str().as_bytes());
                let path = self.writer.intern(path.unwrap_or_default());
                let generated;
                let (frames, lack) = match step {
                    StackStep::At(Location { module: None, address }) => {
                        let function = self.generated.name(address).unwrap_or(step.remark()).into();
                        generated = [SourceFrame { function, ..SourceFrame::default() }];
                        (&generated[..], None)
                    }
                    _ => names.of(step, module.as_deref()),
                };
                for frame in frames {
                    let function = self.writer.intern(frame.function.as_bytes());
                    let file = self.writer.intern(frame.file.as_deref().unwrap_or("").as_bytes());
                    let line = frame.line.unwrap_or(0);
                    let inlined = frame.inlined;
                    self.writer.write(&StackFrame {
                        caller,
                        function,
                        module: path,
                        file,
                        line,
                        inlined,
                    });
                    self.frames += 1;
                    caller = self.frames;
                }
                self.stacks.push((caller, lack.or(outer_lack)));
            }
            Message::PythonStack { caller, function, line, .. } => {
                let caller = caller.map_or(0, |at| self.stacks[at.index()].0);
                let PythonFunction { name, file, first_line } = &*function;
                let [function, file] = [name, file].map(|it| self.writer.intern(it.as_bytes()));
                let first_line = *first_line;
                self.writer.write(&PythonFrame { caller, function, file, first_line, line });
                self.frames += 1;
                self.stacks.push((self.frames, None));
            }
            Message::Sample { sample, .. } => {
                let (stack, lack) = self.stacks[sample.stack as usize].clone();
                self.writer.write(&StackSample { stack, ..sample });
                let weight = if self.is_root { NOTABLE_SAMPLES } else { (!sample.waiting).into() };
                if let Some(lack) = lack {
                    let before = lack.samples.replace(lack.samples.get() + weight);
                    if (before + 1..=before + weight).contains(&NOTABLE_SAMPLES) {
                        self.note(lack.note.clone());
                    }
                }
            }
            Message::Usage { usage, .. } => self.writer.write(&usage),
            Message::Sensors { time_ns, readings, .. } => {
                for Reading { name, unit, value } in readings {
                    let [name, unit] = [&*name, unit].map(|at| self.writer.intern(at.as_bytes()));
                    let thousandths = (value * 1e3).round() as u64;
                    self.writer.write(&SensorValue { time_ns, name, unit, thousandths });
                }
            }
            Message::ThreadName { tid, name, .. } => {
                let name = self.writer.intern(name.as_bytes());
                self.writer.write(&ThreadName { tid, name });
            }
            Message::Note { text, .. } => self.note(text),
            Message::Begin(_) | Message::End { .. } => {}
        }
    }

    fn note(&mut self, text: String) {
        if !self.notes.contains(&text) {
            let message = self.writer.intern(text.as_bytes());
            self.writer.write(&Notice { message });
            self.notes.push(text);
        }
    }
}

/// Why a module's functions have no names, and how many samples that has touched.
struct Lack {
    note: String,
    samples: Cell<u64>,
}

#[derive(Default)]
struct Names {
    modules: HashMap<ModuleId, (Option<Symbolizer>, Option<Rc<Lack>>)>,
    frames: HashMap<StackStep, Vec<SourceFrame>>,
}

impl Names {
    /// The frames at a step, and what its module lacks.
    fn of(
        &mut self,
        step: StackStep,
        module: Option<&Module>,
    ) -> (&[SourceFrame], Option<Rc<Lack>>) {
        let named = |function| vec![SourceFrame { function, ..SourceFrame::default() }];
        let frames = self.frames.entry(step);
        let (StackStep::At(Location { module: Some(id), address }), Some(module)) = (step, module)
        else {
            return (frames.or_insert_with(|| named(step.remark().to_owned())), None);
        };
        let (symbolizer, lack) = self.modules.entry(id).or_insert_with(|| {
            let symbolizer = module.binary().ok().map(Symbolizer::new);
            let note = shortcoming(module, symbolizer.as_ref());
            (symbolizer, note.map(|note| Rc::new(Lack { note, samples: Cell::new(0) })))
        });
        let frames =
            frames.or_insert_with(|| match symbolizer.as_ref().zip(module.binary().ok()) {
                Some((symbolizer, binary)) => symbolizer.frames(binary, address),
                None => {
                    named(format!("[{}]", module.path().file_name().unwrap_or_default().display()))
                }
            });
        (frames, lack.clone())
    }
}

fn shortcoming(module: &Module, symbolizer: Option<&Symbolizer>) -> Option<String> {
    let path = module.path().display();
    // The system's libraries are stripped as a rule, and their exported names go a long way.
    let is_library = module.path().is_relative() || path.to_string().contains(".so");
    // A Python's own functions are shown in place of its interpreter's.
    let is_python = |binary: &Binary| binary.export(Interpreter::MARK).is_some();
    match module.binary() {
        Err(cause) => {
            Some(format!("the functions in {path} have no names, as it cannot be read: {cause}"))
        }
        Ok(binary) if !is_library && symbolizer?.is_stripped() && !is_python(binary) => {
            Some(format!(
                "{path} is stripped, so its own functions are shown by address; sample a build that \
             has its symbols, or install its debug package"
            ))
        }
        Ok(_) => None,
    }
}
