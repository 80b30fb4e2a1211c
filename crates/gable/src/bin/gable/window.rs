//! The flags that narrow a timeline and name its kernels, for `report`, `convert` and `query`.

use std::path::PathBuf;

use clap::Args;
use gable::timeline::{KernelNames, Moment, Timeline, Window};
use gable::{OpenOptions, Recording, Warning, WarningKind};

use crate::output;

#[derive(Args)]
#[command(next_help_heading = "Selection")]
pub struct WindowFlags {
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

    /// Keep only the kernels and copies of these streams
    #[arg(long = "stream", value_name = "N", value_delimiter = ',')]
    streams: Vec<u64>,

    /// Call kernels by their names in the binary
    #[arg(short = 'M', long)]
    mangled_kernels: bool,

    /// Call kernels by the names of their functions alone
    #[arg(short = 'T', long, conflicts_with = "mangled_kernels")]
    truncate_kernels: bool,
}

impl WindowFlags {
    /// What to say when nothing is left of a trace, if the window may be the cause.
    pub fn advice_on_emptiness(&self) -> Option<Warning> {
        let message = "no event lies between --start and --end; a bare number is a timestamp in \
                       nanoseconds, and one such as 1.5s counts from the first event";
        let of_streams = "no kernel or copy is on those streams; `gable query` lists them, with \
                          \"SELECT DISTINCT stream_id FROM kernels\"";
        let message = (self.start.is_some() || self.end.is_some()).then_some(message);
        let message = message.or((!self.streams.is_empty()).then_some(of_streams))?;
        Some(Warning::new(WarningKind::MissingData, message))
    }

    pub fn options(&self) -> OpenOptions {
        let moment = |at: &Option<Moment>, marker: &Option<String>| {
            at.clone().or(marker.clone().map(Moment::Marker))
        };
        let window = Window {
            start: moment(&self.start, &self.start_marker),
            end: moment(&self.end, &self.end_marker),
            whole_events_only: self.inclusive == Some(false),
            streams: self.streams.clone(),
        };
        let kernel_names = match (self.mangled_kernels, self.truncate_kernels) {
            (true, _) => Some(KernelNames::Mangled),
            (_, true) => Some(KernelNames::Truncated),
            _ => None,
        };
        OpenOptions { window, kernel_names, ..OpenOptions::default() }
    }

    pub fn open(&self, paths: &[PathBuf]) -> anyhow::Result<Timeline> {
        Recording::open_with(paths, &self.options(), &output::progress())?.timeline()
    }
}
