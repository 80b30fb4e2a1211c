//! What the samples of a Python program say of its threads, and of its data loader's work.

use std::collections::BTreeMap;

use foldhash::HashMap;
use gable_model::ScanError;
use gable_model::timeline::{Activity, Ordered, PythonStacks, PythonWait, Sample};

use super::sources::{Doings, Source, Texts};

/// The sampled time of a thread while it ran Python.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PythonThread {
    /// Its id.
    pub tid: u32,
    /// On a processor, other than to wait for a GPU.
    pub running_ns: u64,
    /// Waiting for a GPU, on a processor or not.
    pub gpu_ns: u64,
    /// Its other waits, unless it was sampled only while it ran.
    pub waits: Option<PythonWaits>,
}

/// The time that a thread was off the processor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PythonWaits {
    /// For the GIL.
    pub gil_ns: u64,
    /// For a queue or a pipe.
    pub queue_ns: u64,
    /// For anything else, such as a file, a lock, a timer or a processor.
    pub other_ns: u64,
}

/// The sampled time that data loaders took to make batches, by the line that it went to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fetching(BTreeMap<Source, u64>);

impl Fetching {
    pub(super) fn merge(&mut self, other: Self) {
        for (source, ns) in other.0 {
            let total_ns = self.0.entry(source).or_default();
            *total_ns = total_ns.saturating_add(ns);
        }
    }

    pub(super) fn total_ns(&self) -> u64 {
        self.0.values().fold(0, |total, &ns| total.saturating_add(ns))
    }

    /// The hottest line of the function with the most time, and that function's share of all.
    pub(super) fn slowest(&self) -> Option<(Source, f64)> {
        let mut functions = BTreeMap::<_, Vec<_>>::new();
        for (source, &ns) in &self.0 {
            functions.entry((&source.file, &source.function)).or_default().push((ns, source));
        }
        let total = |lines: &Vec<(u64, _)>| lines.iter().map(|line| line.0 as f64).sum::<f64>();
        let lines = functions.values().max_by(|a, b| total(a).total_cmp(&total(b)))?;
        Some((lines.iter().max()?.1.clone(), total(lines) / self.total_ns().max(1) as f64))
    }
}

pub(super) fn summarise(
    trace: &Ordered,
    doings: &Doings,
) -> Result<(Vec<PythonThread>, Fetching), ScanError> {
    if !doings.has_python() {
        return Ok(Default::default());
    }
    let stacks = PythonStacks::of(&trace.process);
    let mut threads = BTreeMap::new();
    let mut fetching = HashMap::<_, u64>::default();
    trace.try_for_each_sampled(|event| {
        let Activity::Sample(Sample { stack, waiting }) = event.activity else { return Ok(()) };
        let doing = doings.at(stack);
        let Some(line) = doing.line() else { return Ok(()) };
        let add = |total_ns: &mut u64| *total_ns = total_ns.saturating_add(event.duration_ns());
        let new = || PythonThread { tid: event.thread, ..PythonThread::default() };
        let thread = threads.entry(event.thread).or_insert_with(new);
        add(match stacks.wait(stack) {
            Some(PythonWait::Gpu) => &mut thread.gpu_ns,
            _ if !waiting => &mut thread.running_ns,
            Some(PythonWait::Gil) => &mut thread.waits.get_or_insert_default().gil_ns,
            Some(PythonWait::Queue) => &mut thread.waits.get_or_insert_default().queue_ns,
            None => &mut thread.waits.get_or_insert_default().other_ns,
        });
        if doing.is_fetching {
            add(fetching.entry(line).or_default());
        }
        Ok(())
    })?;
    let mut texts = Texts::of(&trace.process);
    let fetching = fetching.into_iter().map(|(line, ns)| (texts.source(line), ns));
    Ok((threads.into_values().collect(), Fetching(fetching.collect())))
}
