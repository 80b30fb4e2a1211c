//! PyTorch's words, and the lines and modules of its operators, in whichever format they come.

use std::borrow::Cow;

use foldhash::HashMap;
use gable_model::timeline::{
    Activity, Event, Origin, Process, Region, RegionKind, SourceLine, StringId,
};

const MODULE: &str = "nn.Module: ";
const ENGINE: &str = "autograd::engine::evaluate_function";
/// A backward pass comes within this many operators of its forward one.
const MOST_REMEMBERED: usize = 1 << 18;
/// Kineto gives paths from the directory of their package. No user's code is in these.
const LIBRARIES: [&str; 10] = [
    "torch/",
    "triton/",
    "multiprocessing/",
    "concurrent/",
    "asyncio/",
    "threading.py",
    "contextlib.py",
    "functools.py",
    "runpy.py",
    "<",
];

/// What PyTorch's Python calls a type of element, from its name in C++; empty for what is no tensor.
pub fn type_name(name: &str) -> Cow<'static, str> {
    match name.trim_start_matches("c10::") {
        "float" | "Float" => "float32",
        "double" | "Double" => "float64",
        "Half" => "float16",
        "long int" | "long" | "long long" | "Long" => "int64",
        "int" | "Int" => "int32",
        "short int" | "short" | "Short" => "int16",
        "signed char" | "Char" => "int8",
        "unsigned char" | "Byte" => "uint8",
        "complex<float>" | "ComplexFloat" => "complex64",
        "complex<double>" | "ComplexDouble" => "complex128",
        "Scalar" | "ScalarList" | "TensorList" | "GenericList" => "",
        other => return other.to_lowercase().replace(',', " ").into(),
    }
    .into()
}

/// Whether a name is that of a range of PyTorch's own, or is spelled as no operator is.
pub fn is_range(name: &str) -> bool {
    let is_of_collective = name.starts_with("nccl:") || name.starts_with("gloo:");
    is_of_collective || name.contains('#') && !name.contains("::") || name.starts_with("FSDP::")
}

/// Whether an operator's work depends on arguments that are no tensors.
pub fn has_settings(operator: &str) -> bool {
    operator.contains("conv") || operator.contains("attention")
}

/// Those arguments as a JSON array, in which each is an array of numbers.
pub fn settings(values: &[String]) -> String {
    let numbers = |value: &String| {
        let items = value.trim_matches(['[', ']']).split(',').map(|item| match item.trim() {
            "True" => Some(1),
            "False" => Some(0),
            item => item.parse::<u64>().ok(),
        });
        items.collect::<Option<Vec<_>>>().unwrap_or_default()
    };
    serde_json::json!(Vec::from_iter(values.iter().map(numbers))).to_string()
}

#[derive(Clone, Copy, Default)]
struct Caller {
    source: Option<SourceLine>,
    module: Option<StringId>,
    is_backward: bool,
}

/// Takes regions in time order, each with its sequence number plus one for a correlation id.
#[derive(Default)]
pub struct Callers {
    /// For each thread, the ends of the regions that are open.
    stacks: HashMap<u32, Vec<(u64, Caller)>>,
    /// What each call of Python's adds.
    frames: HashMap<StringId, Caller>,
    forward: HashMap<u64, Caller>,
}

/// Of a name such as `model.py(31): forward`. The line is that of its `def`.
fn frame(name: StringId, process: &mut Process) -> Caller {
    let text = process.strings[name].to_owned();
    let strings = &mut process.strings;
    let mut source = || {
        let (place, function) = text.split_once("): ")?;
        let (file, line) = place.rsplit_once('(')?;
        let relative = file.rsplit_once("-packages/").map_or(file, |(_, relative)| relative);
        let line =
            line.parse().ok().filter(|_| !LIBRARIES.iter().any(|it| relative.starts_with(it)))?;
        Some(SourceLine { file: strings.intern(file), line, function: strings.intern(function) })
    };
    let source = source();
    Caller {
        source,
        module: text.strip_prefix(MODULE).map(|it| strings.intern(it)),
        is_backward: false,
    }
}

impl Callers {
    /// The event with its line and its module.
    pub fn place(&mut self, event: &Event, process: &mut Process) -> Event {
        let Activity::Region(Region { kind, name }) = event.activity else { return *event };
        let stack = self.stacks.entry(event.thread).or_default();
        // With whole microseconds, one that takes no time may be at the very end of another.
        while stack
            .pop_if(|(end_ns, _)| *end_ns < event.end_ns || *end_ns < event.start_ns)
            .is_some()
        {}
        let outer = stack.last().map_or_else(Caller::default, |&(_, caller)| caller);
        let Some(origin) = kind.origin().map(|id| process.origins[id]) else {
            let own = *self.frames.entry(name).or_insert_with(|| frame(name, process));
            let source = own.source.or(outer.source);
            let module = own.module.or(outer.module);
            stack.push((event.end_ns, Caller { source, module, ..outer }));
            return Event { correlation: 0, ..*event };
        };
        let begins_backward = origin.is_backward || process.strings[name].starts_with(ENGINE);
        let caller = match self.forward.get(&event.correlation) {
            Some(&forward) if begins_backward => Caller { is_backward: true, ..forward },
            _ if begins_backward => Caller { is_backward: true, ..Caller::default() },
            _ => outer,
        };
        if event.correlation != 0
            && !caller.is_backward
            && (caller.source.is_some() || caller.module.is_some())
        {
            if self.forward.len() == MOST_REMEMBERED {
                self.forward.clear();
            }
            self.forward.insert(event.correlation, caller);
        }
        stack.push((event.end_ns, caller));
        let Caller { source, module, is_backward } = caller;
        let placed = Origin { source, module, is_backward, ..origin };
        let kind =
            if placed == origin { kind } else { kind.with_origin(process.origins.intern(placed)) };
        Event { correlation: 0, activity: Activity::Region(Region { kind, name }), ..*event }
    }
}

/// The region that `emit_nvtx` means by a range such as `aten::mm, seq = 3, op_id = 7, sizes = [[2, 3]]`.
pub fn from_nvtx(text: &str, process: &mut Process) -> Option<Region> {
    let end =
        [", seq = ", ", op_id = ", ", sizes = "].iter().filter_map(|it| text.find(it)).min()?;
    let name = &text[..end];
    let sizes = text
        .split_once(", sizes = ")
        .map(|(_, rest)| rest.split(", input_op_ids").next().unwrap_or(rest));
    let dims =
        sizes.map(|sizes| process.strings.intern(&String::from_iter(sizes.split_whitespace())));
    let origin = process.origins.intern(Origin { dims, ..Origin::default() });
    let is_operator = !is_range(name)
        && (name.contains("::") || text.contains(", seq = ") || name == "record_param_comms");
    let kind =
        if is_operator { RegionKind::Operator(origin) } else { RegionKind::Annotation(origin) };
    Some(Region { kind, name: process.strings.intern(name) })
}
