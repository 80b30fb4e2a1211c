//! Chrome's JSON from any other program: its slices are regions, and its counters are readings.

use std::collections::BTreeMap;
use std::path::PathBuf;

use gable_model::WarningCode;
use gable_model::timeline::{Activity, RegionKind};

use super::records::Record;
use super::text::reopen;
use super::threads::Threads;
use crate::trace::foreign::builder::{Builder, Halt, Span};
use crate::trace::foreign::source::Reader;

pub struct Plain {
    pub path: PathBuf,
    /// What the events call each process.
    pub pids: Vec<String>,
}

#[derive(Default)]
struct Slices {
    threads: Threads,
    /// Those that have not ended: by thread or, for the ones that may overlap, by their id.
    open: BTreeMap<(u32, String), Vec<(Span, Activity)>>,
    last_ns: i64,
}

impl Slices {
    fn add(&mut self, record: &Record<'_>, builder: &mut Builder<'_>) -> Result<(), Halt> {
        let phase = record.phase.text();
        let name = record.name.text();
        let thread = self.threads.of(record, builder);
        if ["M", "s", "t", "f"].contains(&&*phase) {
            return Ok(());
        }
        let Some(start_ns) = record.start.ns() else {
            builder.left_out.add(|| format!("{name:?} has no time"));
            return Ok(());
        };
        let end_ns = start_ns.saturating_add(record.duration.ns().unwrap_or(0));
        self.last_ns = self.last_ns.max(end_ns);
        let span = Span { start_ns, end_ns, thread, correlation: 0 };
        let key = || match &*phase {
            "B" | "E" => (thread, String::new()),
            _ => (0, format!("{} {}", record.category.text(), record.id.text())),
        };
        let kind = if ["b", "S"].contains(&&*phase) {
            RegionKind::FreeRange
        } else {
            RegionKind::NestedRange
        };
        match &*phase {
            "X" if record.duration.ns().is_some() => {
                let region = builder.region(kind, &name);
                builder.emit(span, region)?;
            }
            "X" | "B" | "b" | "S" => {
                self.open.entry(key()).or_default().push((span, builder.region(kind, &name)));
            }
            "E" | "e" | "F" => match self.open.get_mut(&key()).and_then(Vec::pop) {
                Some((span, region)) => builder.emit(Span { end_ns, ..span }, region)?,
                None => builder.left_out.add(|| format!("{name:?} ends, but has no beginning")),
            },
            "i" | "I" | "n" | "R" => {
                let mark = builder.region(RegionKind::Mark, &name);
                builder.emit(span, mark)?;
            }
            "C" => {
                for (series, value) in &record.args.others {
                    let value = value.text().parse().unwrap_or(f64::NAN);
                    builder.reading(start_ns, &format!("{name} {series}"), "", value)?;
                }
            }
            _ => builder.skip(&format!("phase {phase:?}"), 1),
        }
        Ok(())
    }
}

impl Reader for Plain {
    fn read(&self, process: usize, builder: &mut Builder<'_>) -> Result<(), Halt> {
        let mut slices = Slices::default();
        let outcome = reopen(&self.path)?.events(&mut |record| {
            match record {
                Ok(record) if record.pid.text() == self.pids[process] => {
                    slices.add(record, builder)?
                }
                Err(reason) if process == 0 => builder.left_out.add(|| reason.to_owned()),
                _ => {}
            }
            Ok(true)
        });
        let unended = Vec::from_iter(slices.open.into_values().flatten());
        if !unended.is_empty() {
            let message = format!(
                "{} of its slices have no end, and are cut off at the last event",
                unended.len()
            );
            builder.warn(WarningCode::UnclosedRegion, message);
        }
        let end_ns = slices.last_ns;
        unended.into_iter().try_for_each(|(span, it)| builder.emit(Span { end_ns, ..span }, it))?;
        outcome.map(drop)
    }
}
