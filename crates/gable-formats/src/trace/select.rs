//! Narrowing a trace to a stretch of time or some streams, and choosing the names of its kernels.

use std::str::FromStr;

use gable_model::ScanError;
use gable_model::timeline::{Activity, Counter, Event, Ordered, Process, Sorter, Source};

use super::rework::Reworked;
use super::{Trace, base_name};

/// One end of a [`Window`].
#[derive(Clone, Debug, PartialEq)]
pub enum Moment {
    /// A timestamp.
    Time(u64),
    /// Nanoseconds after the start of the first event.
    Elapsed(u64),
    /// A share of the way from the first event to the last, from 0 to 1.
    Share(f64),
    /// The start of the first marker with this text or, as an end, the end of the last.
    Marker(String),
}

impl FromStr for Moment {
    type Err = &'static str;

    /// Reads a timestamp in nanoseconds, a time with its unit, or a percentage.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let moment = match text.trim().strip_suffix('%') {
            Some(percent) => {
                let percent = percent.trim().parse().ok().filter(|at| (0.0..=100.0).contains(at));
                percent.map(|percent: f64| Self::Share(percent / 100.0))
            }
            None => {
                text.trim().parse().ok().map(Self::Time).or(nanoseconds(text).map(Self::Elapsed))
            }
        };
        moment.ok_or(
            "give a time from the first event such as 1.5s or 20ms, a percentage such as 25%, or a \
             timestamp in nanoseconds",
        )
    }
}

/// Reads a time such as `1.5s` or `20 ms`.
fn nanoseconds(text: &str) -> Option<u64> {
    const UNITS: [(&str, f64); 5] =
        [("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("ms", 1e6), ("s", 1e9)];
    let (number, unit_ns) =
        UNITS.iter().find_map(|(unit, ns)| Some((text.trim().strip_suffix(unit)?, ns)))?;
    let number: f64 = number.trim().parse().ok()?;
    (number.is_finite() && number >= 0.0).then(|| (number * unit_ns).round() as u64)
}

/// A stretch of time, and the streams in it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Window {
    /// Where it begins, if not with the trace.
    pub start: Option<Moment>,
    /// Where it ends, if not with the trace.
    pub end: Option<Moment>,
    /// Leave out events that are only partly inside.
    pub whole_events_only: bool,
    /// The streams whose kernels and copies are kept; none for all.
    pub streams: Vec<u64>,
}

/// Which of its names a kernel goes by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KernelNames {
    /// That of its code, even if it has a label.
    Unlabelled,
    /// The one in the binary.
    Mangled,
    /// That of its function alone.
    Truncated,
}

impl KernelNames {
    /// Gives the code of each kernel this name. Labels stay.
    pub fn rename_symbols(self, process: &mut Process) {
        let strings = &mut process.strings;
        for symbol in &mut process.symbols {
            symbol.name = match self {
                Self::Unlabelled => symbol.name,
                Self::Mangled => symbol.mangled_name,
                Self::Truncated => strings.intern(&String::from(base_name(&strings[symbol.name]))),
            };
        }
    }
}

impl Trace {
    /// Keeps the events that are in `window`.
    pub fn within(self, window: &Window) -> Result<Self, ScanError> {
        if window.start.is_none() && window.end.is_none() && window.streams.is_empty() {
            return Ok(self);
        }
        let resolve =
            |moment: &Option<Moment>, is_end| moment.as_ref().map(|at| self.time_of(at, is_end));
        let from_ns = resolve(&window.start, false).transpose()?.unwrap_or(0);
        let to_ns = resolve(&window.end, true).transpose()?.unwrap_or(u64::MAX);
        if to_ns < from_ns {
            return Err(format!("the window ends at {to_ns}, before its start at {from_ns}").into());
        }
        let whole_events_only = window.whole_events_only;
        let streams = window.streams.clone();
        Ok(self.reworked(move |mut trace| {
            trace.process.start_ns = trace.process.start_ns.map(|start_ns| start_ns.max(from_ns));
            filter_map(trace, |event| {
                let placement = match &event.activity {
                    Activity::Counter(counter) => Some(&counter.kernel.placement),
                    _ => event.placement(),
                };
                if placement.is_some_and(|at| !streams.is_empty() && !streams.contains(&at.stream))
                {
                    return None;
                }
                let inside = from_ns <= event.start_ns && event.end_ns <= to_ns;
                let touches = from_ns <= event.end_ns && event.start_ns <= to_ns;
                (inside || (touches && !whole_events_only)).then_some(event)
            })
        }))
    }

    /// Gives the kernels other names.
    pub fn with_kernel_names(self, names: KernelNames) -> Self {
        self.reworked(move |trace| {
            let mut trace = filter_map(trace, |mut event| {
                if let Activity::Kernel(kernel) | Activity::Counter(Counter { kernel, .. }) =
                    &mut event.activity
                {
                    kernel.label = None;
                }
                Some(event)
            })?;
            names.rename_symbols(&mut trace.process);
            Ok(trace)
        })
    }

    fn reworked(
        self,
        change: impl Fn(Ordered) -> Result<Ordered, ScanError> + Clone + Send + Sync + 'static,
    ) -> Self {
        let rework =
            |source| Box::new(Reworked { source, change: change.clone() }) as Box<dyn Source>;
        let databases = vec![None; self.sources.len()];
        Self { sources: self.sources.into_iter().map(rework).collect(), databases, ..self }
    }

    fn time_of(&self, moment: &Moment, is_end: bool) -> Result<u64, ScanError> {
        let marker = match moment {
            Moment::Time(time_ns) => return Ok(*time_ns),
            Moment::Elapsed(_) | Moment::Share(_) => None,
            Moment::Marker(text) => Some(text),
        };
        let mut first_ns = u64::MAX;
        let mut last_ns = 0;
        for source in &self.sources {
            source.scan(&mut |process, event| {
                let is_named = |text: &String| matches!(event.activity, Activity::Region(region) if process.strings[region.name] == **text);
                if marker.is_none_or(is_named) {
                    first_ns = first_ns.min(event.start_ns);
                    last_ns = last_ns.max(event.end_ns);
                }
                Ok(())
            })?;
        }
        match moment {
            Moment::Marker(text) if last_ns < first_ns => {
                Err(format!("the trace has no marker {text:?}; `gable report` lists them").into())
            }
            Moment::Elapsed(ns) => Ok(first_ns.min(last_ns).saturating_add(*ns)),
            Moment::Share(share) => {
                Ok(first_ns.min(last_ns) + (last_ns.saturating_sub(first_ns) as f64 * share) as u64)
            }
            _ => Ok(if is_end { last_ns } else { first_ns }),
        }
    }
}

fn filter_map(
    trace: Ordered,
    change: impl Fn(Event) -> Option<Event>,
) -> Result<Ordered, ScanError> {
    let mut sorter = Sorter::default();
    trace.try_for_all(|event| change(*event).map_or(Ok(()), |event| sorter.push(event)))?;
    sorter.finish(trace.process)
}
