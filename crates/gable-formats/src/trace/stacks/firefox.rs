//! The Firefox Profiler's processed format: each thread's samples over time, and memory use.

use std::path::PathBuf;
use std::time::SystemTime;

use foldhash::HashMap;
use fxprof_processed_profile::{
    CategoryColor, CategoryHandle, CpuDelta, Frame, FrameFlags, FrameInfo, Profile,
    SamplingInterval, StackHandle, ThreadHandle, Timestamp,
};
use gable_model::ScanError;
use gable_model::timeline::{Activity, ContextId, Gauge, GaugeKind, Process};

use crate::trace::write::{Part, Writer};

pub struct FirefoxWriter {
    path: PathBuf,
    profile: Profile,
    running: CategoryHandle,
    /// For code at which a thread waits.
    waiting: CategoryHandle,
    has_samples: bool,
}

/// The stacks that a thread has been given, each with whether it waits.
type Known = HashMap<(ContextId, bool), StackHandle>;

impl FirefoxWriter {
    pub fn new(path: PathBuf) -> Self {
        let mut profile =
            Profile::new("gable", SystemTime::now().into(), SamplingInterval::from_millis(1));
        profile.set_symbolicated(true);
        let running = profile.add_category("Running", CategoryColor::Yellow);
        let waiting = profile.add_category("Waiting", CategoryColor::LightBlue);
        Self { path, profile, running, waiting, has_samples: false }
    }

    fn stack(
        &mut self,
        process: &Process,
        (thread, known): &mut (ThreadHandle, Known),
        innermost: ContextId,
        waiting: bool,
    ) -> Option<StackHandle> {
        let keys =
            || process.contexts.outwards(innermost).map(|at| (at, waiting && at == innermost));
        let new: Vec<_> = keys().take_while(|key| !known.contains_key(key)).collect();
        let mut handle = keys().nth(new.len()).map(|key| known[&key]);
        for (stack, waiting) in new.into_iter().rev() {
            let name = &process.strings[process.contexts.frame(stack).function];
            let frame = FrameInfo {
                frame: Frame::Label(self.profile.intern_string(name)),
                category_pair: if waiting { self.waiting } else { self.running }.into(),
                flags: FrameFlags::empty(),
            };
            let frame = self.profile.intern_frame(*thread, frame);
            handle = Some(self.profile.intern_stack(*thread, handle, frame));
            known.extend(handle.map(|handle| ((stack, waiting), handle)));
        }
        handle
    }
}

impl Writer for FirefoxWriter {
    fn add(&mut self, part: &Part<'_>) -> Result<(), ScanError> {
        let process = &part.trace.process;
        let time = Timestamp::from_nanos_since_reference;
        let pid = process.identity.pid;
        let title = process.identity.title();
        let Some((start_ns, end_ns)) = part.trace.census.extent_ns else { return Ok(()) };
        let handle = self.profile.add_process(&title, pid, time(start_ns));
        self.profile.set_process_end_time(handle, time(end_ns));
        let add_thread = |profile: &mut Profile, tid| {
            let thread = profile.add_thread(handle, tid, time(start_ns), tid == pid);
            process.thread_names.get(&tid).inspect(|name| profile.set_thread_name(thread, name));
            (thread, Known::default())
        };
        // The format hangs a process's counters on its first thread.
        let mut threads = HashMap::default();
        threads.insert(pid, add_thread(&mut self.profile, pid));
        let mut memory = None;
        let mut resident = 0.0;
        part.trace.try_for_each_sampled(|event| {
            match event.activity {
                Activity::Sample(sample) => {
                    let thread = threads
                        .entry(event.thread)
                        .or_insert_with(|| add_thread(&mut self.profile, event.thread));
                    let stack = self.stack(process, thread, sample.stack, sample.waiting);
                    let running =
                        CpuDelta::from_nanos(if sample.waiting { 0 } else { event.duration_ns() });
                    self.profile.add_sample(thread.0, time(event.end_ns), stack, running, 1);
                    self.profile
                        .set_interval(SamplingInterval::from_nanos(event.duration_ns().max(1)));
                    self.has_samples = true;
                }
                Activity::Gauge(Gauge { kind: kind @ GaugeKind::ResidentMemory, value }) => {
                    let title = kind.title(&part.trace.process.strings);
                    let add = || self.profile.add_counter(handle, "malloc", "Memory", title);
                    let counter = *memory.get_or_insert_with(add);
                    let change = value - std::mem::replace(&mut resident, value);
                    self.profile.add_counter_sample(counter, time(event.end_ns), change, 0);
                }
                _ => {}
            }
            Ok(())
        })
    }

    fn finish(self: Box<Self>) -> Result<Vec<PathBuf>, ScanError> {
        if !self.has_samples {
            return Err(super::no_samples(&self.path));
        }
        super::write_packed(self.path, |out| Ok(serde_json::to_writer(out, &self.profile)?))
    }
}
