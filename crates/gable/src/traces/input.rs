//! Opening the traces that a command names, and narrowing them.

use std::path::PathBuf;

use clap::Args;
use gable_formats::trace::{KernelNames, Moment, Trace, Window};
use gable_model::{Warning, WarningKind};

use crate::progress;

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Selection")]
pub struct Selection {
    /// Leave out what ended before this: 1.5s after the first event, 25% of the way, or a timestamp
    #[arg(long, value_name = "WHEN")]
    start: Option<Moment>,

    /// Leave out what began after this
    #[arg(long, value_name = "WHEN")]
    end: Option<Moment>,

    /// Start where the first marker or region of this name starts
    #[arg(long, value_name = "NAME", conflicts_with = "start")]
    start_marker: Option<String>,

    /// End where the last marker or region of this name ends
    #[arg(long, value_name = "NAME", conflicts_with = "end")]
    end_marker: Option<String>,

    /// Whether to keep events that are only partly between the start and the end [default: true]
    #[arg(long, value_name = "BOOL", value_parser = clap::builder::BoolishValueParser::new())]
    inclusive: Option<bool>,

    /// Call kernels by their names in the binary
    #[arg(short = 'M', long)]
    mangled_kernels: bool,

    /// Call kernels by the names of their functions alone
    #[arg(short = 'T', long, conflicts_with = "mangled_kernels")]
    truncate_kernels: bool,
}

impl Selection {
    /// What to say when nothing is left of a trace, if the window may be the cause.
    pub fn advice_on_emptiness(&self) -> Option<Warning> {
        let message = "no event lies between --start and --end; a bare number is a timestamp in \
                       nanoseconds, and one such as 1.5s counts from the first event";
        (self.start.is_some() || self.end.is_some())
            .then(|| Warning::new(WarningKind::MissingData, message))
    }

    pub fn open(&self, paths: &[PathBuf]) -> anyhow::Result<Trace> {
        let moment = |at: &Option<Moment>, marker: &Option<String>| {
            at.clone().or(marker.clone().map(Moment::Marker))
        };
        let window = Window {
            start: moment(&self.start, &self.start_marker),
            end: moment(&self.end, &self.end_marker),
            whole_events_only: self.inclusive == Some(false),
        };
        let trace = progress::shown("Opening", None, || Trace::open(paths)?.within(&window));
        let trace = trace.map_err(anyhow::Error::from_boxed)?;
        Ok(match (self.mangled_kernels, self.truncate_kernels) {
            (true, _) => trace.with_kernel_names(KernelNames::Mangled),
            (_, true) => trace.with_kernel_names(KernelNames::Truncated),
            _ => trace,
        })
    }
}
