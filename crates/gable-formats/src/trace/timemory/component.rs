//! What a profile can measure, under timemory's names.

use gable_model::timeline::Resource::{self, *};

/// A unit's name, and how many nanoseconds or bytes it is.
pub type Unit = (&'static str, f64);

/// The units of time; the first is the default.
pub const TIME_UNITS: &[Unit] = &[("sec", 1e9), ("msec", 1e6), ("usec", 1e3), ("nsec", 1.0)];
/// The units of memory; the first is the default.
pub const MEMORY_UNITS: &[Unit] = &[
    ("MB", 1e6),
    ("B", 1.0),
    ("KB", 1e3),
    ("GB", 1e9),
    ("KiB", 1024.0),
    ("MiB", 1_048_576.0),
    ("GiB", 1_073_741_824.0),
];

/// Where a component's values come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Measure {
    Duration,
    Calls,
    Used(Resource),
    /// Processor time as a percentage of the duration.
    Load,
    SampledTime,
    SampledShare,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dimension {
    Time,
    Memory,
    Count,
    Percent,
}

/// Something that a profile measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Component {
    /// Its name in settings, in files' names and in JSON.
    pub name: &'static str,
    pub(super) title: &'static str,
    pub(super) measure: Measure,
}

const fn component(name: &'static str, measure: Measure, title: &'static str) -> Component {
    Component { name, title, measure }
}

const fn used(name: &'static str, resource: Resource, title: &'static str) -> Component {
    component(name, Measure::Used(resource), title)
}

impl Component {
    /// Those of regions.
    pub const ALL: &[Self] = &[
        component("wall_clock", Measure::Duration, "Real-clock timer (i.e. wall-clock timer)"),
        component("trip_count", Measure::Calls, "Number of times each region was entered"),
        component("cpu_util", Measure::Load, "CPU time of the process, in percent of wall time"),
        used("cpu_clock", CpuTime, "CPU time of the process"),
        used("user_clock", UserTime, "CPU time of the process in user mode"),
        used("system_clock", SystemTime, "CPU time of the process in the kernel"),
        used("thread_cpu_clock", ThreadTime, "CPU time of the thread"),
        used("peak_rss", PeakResident, "Growth of the peak of resident memory"),
        used("num_minor_page_faults", MinorFaults, "Page faults that read no storage"),
        used("num_major_page_faults", MajorFaults, "Page faults that read storage"),
        used("voluntary_context_switch", VoluntarySwitches, "Times the thread gave up the CPU"),
        used("priority_context_switch", ForcedSwitches, "Times the CPU was taken from the thread"),
        used("read_bytes", BytesRead, "Data read from storage"),
        used("written_bytes", BytesWritten, "Data written to storage"),
        used("kokkos_memory", KokkosMemory, "Memory that Kokkos allocated and freed"),
    ];
    /// Call stacks that were sampled while running.
    pub const SAMPLED_CPU: Self =
        component("sampling_cpu_clock", Measure::SampledTime, "CPU time (via sampling)");
    /// Call stacks that were sampled while running or waiting.
    pub const SAMPLED_WALL: Self =
        component("sampling_wall_clock", Measure::SampledTime, "Wall-clock time (via sampling)");
    /// Each call stack's share of its thread's samples.
    pub const SAMPLED_SHARE: Self =
        component("sampling_percent", Measure::SampledShare, "Share of the thread's samples");

    /// The counts of the processor's events, each with its name in PAPI or an empty one. They go
    /// by Linux's names, since which cache those mean depends on the processor.
    pub fn events() -> impl Iterator<Item = (Self, &'static str)> {
        let title = "Events that the thread caused in user mode";
        let events = Resource::EVENTS.into_iter().zip(0..);
        events.map(move |((name, in_papi), index)| (used(name, Event(index), title), in_papi))
    }

    /// What it measures, in a few words.
    pub fn title(self) -> &'static str {
        self.title
    }

    /// What must be recorded for it.
    pub fn resource(self) -> Option<Resource> {
        match self.measure {
            Measure::Used(resource) => Some(resource),
            Measure::Load => Some(CpuTime),
            _ => None,
        }
    }

    pub(super) fn dimension(self) -> Dimension {
        match self.measure {
            Measure::Duration
            | Measure::SampledTime
            | Measure::Used(CpuTime | UserTime | SystemTime | ThreadTime) => Dimension::Time,
            Measure::Used(PeakResident | BytesRead | BytesWritten | KokkosMemory) => {
                Dimension::Memory
            }
            Measure::Calls | Measure::Used(_) => Dimension::Count,
            Measure::Load | Measure::SampledShare => Dimension::Percent,
        }
    }
}
