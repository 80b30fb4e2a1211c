//! The traces of `torch.profiler`, which its library Kineto writes.

use std::path::PathBuf;

use foldhash::HashMap;
use gable_model::WarningCode;
use gable_model::timeline::{
    Activity, AgentId, Collective, Direction, Event, HostMemory, Kernel, Origin, Placement, Region,
    RegionKind, Shape, Sorter, StringId, Transfer,
};
use serde_json::Value;

use super::records::{Arguments, Description, Raw, Record};
use super::text::reopen;
use super::threads::Threads;
use crate::trace::foreign::builder::{self, Builder, Halt, Span, architecture, on, transfer};
use crate::trace::foreign::pytorch;
use crate::trace::foreign::source::Reader;

const STEP: &str = "ProfilerStep#";

pub struct Kineto {
    pub path: PathBuf,
}

/// What an event is, by its category. Releases before 2.0 spell them differently.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Operator,
    Annotation,
    Python,
    Call,
    Kernel,
    Transfer,
    /// It says again what another event does.
    Repeat,
}

impl Kind {
    pub fn of(category: &str) -> Option<Self> {
        Some(match category {
            "cpu_op" | "Operator" => Self::Operator,
            "user_annotation" => Self::Annotation,
            "python_function" => Self::Python,
            "cuda_runtime" | "cuda_driver" | "Runtime" | "xpu_runtime" => Self::Call,
            "kernel" | "Kernel" => Self::Kernel,
            "gpu_memcpy" | "gpu_memset" | "Memcpy" | "Memset" => Self::Transfer,
            "gpu_user_annotation" | "cuda_sync" | "Trace" | "overhead" => Self::Repeat,
            _ => return None,
        })
    }

    pub fn is_of_host(self) -> bool {
        matches!(self, Self::Operator | Self::Annotation | Self::Python | Self::Call)
    }
}

#[derive(Default)]
struct Decoder {
    threads: Threads,
    /// Operators, ranges and Python's calls wait here, since the file has each sort in one place.
    regions: Sorter,
    /// By their text in the file.
    dims: HashMap<Box<str>, StringId>,
    types: HashMap<Box<str>, StringId>,
    /// The ranges whose end the profiler did not see.
    unended: Vec<(Span, Activity)>,
    last_ns: i64,
}

fn remembered(
    known: &mut HashMap<Box<str>, StringId>,
    value: Raw<'_>,
    builder: &mut Builder<'_>,
    spell: impl FnOnce(&str) -> Option<String>,
) -> Option<StringId> {
    let json = value.json()?;
    known.get(json).copied().or_else(|| {
        let id = builder.process.strings.intern(&spell(json)?);
        known.insert(json.into(), id);
        Some(id)
    })
}

fn placement(record: &Record<'_>, builder: &mut Builder<'_>) -> Placement {
    let device = record.args.get("device").number().or(record.pid.number()).unwrap_or(0);
    builder.describe(builder::gpu(device), device);
    on(builder::gpu(device), record.args.get("stream").number().unwrap_or(0))
}

fn kernel(record: &Record<'_>, builder: &mut Builder<'_>) -> Kernel {
    let args = &record.args;
    let placement = placement(record, builder);
    let sizes = args.get("grid").parsed::<[u64; 3]>().zip(args.get("block").parsed::<[u32; 3]>());
    let shape = sizes.and_then(|(grid, block)| {
        Shape::new([0, 1, 2].map(|axis| grid[axis].saturating_mul(block[axis].into())), block)
    });
    let shared_bytes = args.get("shared memory").number();
    let registers = args.get("registers per thread").number();
    Kernel { shape, shared_bytes, ..builder.kernel(&record.name.text(), registers, placement) }
}

fn copy(record: &Record<'_>, builder: &mut Builder<'_>) -> Transfer {
    let name = record.name.text();
    let direction = builder::direction(&name);
    let memories = [("Pageable", HostMemory::Pageable), ("Pinned", HostMemory::Pinned)];
    let host_memory = memories.into_iter().find(|(word, _)| name.contains(word)).map(|it| it.1);
    let bytes = record.args.get("bytes").number();
    Transfer {
        host_memory: host_memory.filter(|_| direction != Direction::Fill),
        ..transfer(direction, placement(record, builder), bytes)
    }
}

fn collective(args: &Arguments<'_>, builder: &mut Builder<'_>) -> Option<Collective> {
    let name = args.get("Collective name").json().map(|_| args.get("Collective name").text())?;
    let elements = ["In msg nelems", "Out msg nelems"].map(|key| args.get(key).number::<u64>());
    let element_bytes =
        gable_model::element_bytes(pytorch::type_name(&args.get("dtype").text()).as_ref());
    let group = args.get("Process Group Name").text();
    let strings = &mut builder.process.strings;
    Some(Collective {
        name: strings.intern(&name),
        bytes: elements
            .into_iter()
            .max()
            .flatten()
            .zip(element_bytes)
            .map(|(a, b)| a.saturating_mul(b)),
        group: (!group.is_empty()).then(|| strings.intern(&group)),
        ranks: args.get("Group size").number(),
    })
}

impl Decoder {
    fn add(&mut self, record: &Record<'_>, builder: &mut Builder<'_>) -> Result<(), Halt> {
        let category = record.category.text();
        let kind = match (&*record.phase.text(), Kind::of(&category)) {
            ("X", Some(Kind::Repeat)) | ("s" | "f", _) => return Ok(()),
            ("X", Some(kind)) => kind,
            ("M", _) => {
                // The streams of a GPU are threads of a process with its number.
                if record.pid.number() == Some(builder.process.identity.pid) {
                    self.threads.of(record, builder);
                }
                return Ok(());
            }
            ("i", _) => return memory(record, builder),
            _ => {
                builder.skip(&format!("category {category:?}"), 1);
                return Ok(());
            }
        };
        let Some((start_ns, duration_ns)) = record.start.ns().zip(record.duration.ns()) else {
            builder.left_out.add(|| format!("{:?} has no time", record.name.text()));
            return Ok(());
        };
        let end_ns = start_ns.saturating_add(duration_ns);
        self.last_ns = self.last_ns.max(end_ns);
        let thread = if kind.is_of_host() { self.threads.of(record, builder) } else { 0 };
        let correlation = record.args.correlation.number().unwrap_or(0);
        let span = Span { start_ns, end_ns, thread, correlation };
        let activity = match kind {
            Kind::Kernel => {
                let collective = collective(&record.args, builder).filter(|_| correlation != 0);
                builder.process.collectives.extend(collective.map(|it| (correlation, it)));
                Activity::Kernel(kernel(record, builder))
            }
            Kind::Transfer => Activity::Transfer(copy(record, builder)),
            Kind::Call => builder.call(&record.name.text(), &category),
            _ => return self.hold(record, kind, span, builder),
        };
        // A kernel without a time has 0 for its start, where the others count from a date.
        if start_ns == 0 && self.last_ns > 1_000_000_000_000 {
            builder.left_out.add(|| format!("{:?} has a time of zero", record.name.text()));
            return Ok(());
        }
        builder.emit(span, activity)
    }

    fn hold(
        &mut self,
        record: &Record<'_>,
        kind: Kind,
        span: Span,
        builder: &mut Builder<'_>,
    ) -> Result<(), Halt> {
        let name = record.name.text();
        let args = &record.args;
        let region_kind = if kind == Kind::Python {
            RegionKind::Function
        } else {
            let without_spaces = |json: &str| Some(json.split_whitespace().collect());
            let types = |json: &str| {
                let types: Vec<String> = serde_json::from_str(json).ok()?;
                Some(Vec::from_iter(types.iter().map(|it| pytorch::type_name(it))).join(","))
            };
            let values =
                pytorch::has_settings(&name).then(|| args.values.parsed::<Vec<String>>()).flatten();
            let origin = Origin {
                dims: remembered(&mut self.dims, args.dims, builder, without_spaces),
                types: remembered(&mut self.types, args.types, builder, types),
                settings: values.map(|it| builder.process.strings.intern(&pytorch::settings(&it))),
                is_backward: args.forward_thread.number::<u64>().is_some_and(|thread| thread > 0),
                ..Origin::default()
            };
            let origin = builder.process.origins.intern(origin);
            // Before release 1.13 a range is of the operators' category.
            match kind == Kind::Annotation || pytorch::is_range(&name) {
                true => RegionKind::Annotation(origin),
                false => RegionKind::Operator(origin),
            }
        };
        let activity = Activity::Region(Region {
            kind: region_kind,
            name: builder.process.strings.intern(&name),
        });
        let correlation =
            args.sequence.number::<u64>().map_or(0, |number| number.saturating_add(1));
        let span = Span { correlation, ..span };
        if span.end_ns < span.start_ns && name.starts_with(STEP) {
            self.unended.push((span, activity));
            return Ok(());
        }
        self.keep(span, activity, builder)
    }

    fn keep(
        &mut self,
        span: Span,
        activity: Activity,
        builder: &mut Builder<'_>,
    ) -> Result<(), Halt> {
        let event = builder.checked(span, activity);
        event.map_or(Ok(()), |event| self.regions.push(event)).map_err(Halt::Visitor)
    }

    fn finish(mut self, builder: &mut Builder<'_>) -> Result<(), Halt> {
        for (span, activity) in std::mem::take(&mut self.unended) {
            let message = "its last step has no end, and is cut off at the last event";
            builder.warn(WarningCode::UnclosedRegion, message.to_owned());
            self.keep(Span { end_ns: self.last_ns.max(span.start_ns), ..span }, activity, builder)?;
        }
        let regions = self.regions.finish(Default::default()).map_err(Halt::Visitor)?;
        let mut callers = pytorch::Callers::default();
        let place = |event: &Event| {
            let event = callers.place(event, &mut builder.process);
            builder.pass_on(&event)
        };
        regions.try_for_each(place).map_err(Halt::Visitor)
    }
}

/// Takes an instant. Those of the allocator give a curve.
fn memory(record: &Record<'_>, builder: &mut Builder<'_>) -> Result<(), Halt> {
    let total = record.args.get("Total Allocated").number::<u64>();
    let Some((time_ns, bytes)) = record.start.ns().zip(total) else { return Ok(()) };
    let device = record.args.get("Device Id").number::<u32>();
    let device = device.map_or("CPU".to_owned(), |number| format!("GPU {number}"));
    builder.reading(time_ns, &format!("{device} tensors"), "bytes", bytes as f64)
}

fn describe(id: AgentId, properties: &[Value], builder: &mut Builder<'_>) {
    let Some(agent) = builder.process.agents.get_mut(&id) else { return };
    // ROCm's events count the CPUs too, so they may name no entry or another. A node's GPUs are alike.
    let is_amd = properties
        .iter()
        .any(|it| it["warpSize"] == 64 || it["name"].as_str().is_some_and(|it| it.contains("AMD")));
    let own = properties.iter().find(|it| it["id"] == agent.index_in_kind && !is_amd);
    let Some(device) = own.or(properties.first()) else { return };
    let number = |key: &str| device[key].as_u64();
    agent.vendor = if is_amd { "AMD" } else { "NVIDIA" }.to_owned();
    agent.product = device["name"].as_str().unwrap_or_default().to_owned();
    let version = number("computeMajor").zip(number("computeMinor"));
    agent.name =
        version.map(|(major, minor)| architecture(is_amd, major, minor)).unwrap_or_default();
    let sizes = [
        ("cu_count", "numSms"),
        ("wave_front_size", "warpSize"),
        ("local_mem_size", "totalGlobalMem"),
    ];
    agent
        .properties
        .extend(sizes.into_iter().filter_map(|(name, key)| Some((name.to_owned(), number(key)?))));
}

impl Reader for Kineto {
    fn read(&self, _: usize, builder: &mut Builder<'_>) -> Result<(), Halt> {
        let text = reopen(&self.path)?;
        let head = Description::of(&text.head);
        let mut decoder = Decoder::default();
        let tail = text.events(&mut |record| {
            match record {
                Ok(record) => decoder.add(record, builder)?,
                Err(reason) => builder.left_out.add(|| reason.to_owned()),
            }
            Ok(true)
        });
        if matches!(tail, Err(Halt::Visitor(_))) {
            return tail.map(drop);
        }
        let description = head.or(Description::of(tail.as_deref().unwrap_or_default()));
        for id in
            Vec::from_iter(builder.process.agents.keys().copied().filter(|&id| id != builder::HOST))
        {
            describe(id, &description.device_properties, builder);
        }
        decoder.finish(builder)?;
        tail.map(drop)
    }
}
