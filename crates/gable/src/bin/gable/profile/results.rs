//! What `profile` prints of its recording.

use std::path::Path;

use gable::analysis::{self, views};
use gable::document::Document;
use gable::timeline::{Timeline, overview_document};
use gable::{Counters, OpenOptions, Recording};

use super::flags::Flags;
use crate::analyze::one_screen;
use crate::output;

/// Prints the verdicts or, where there are none, what the timeline shows without counters.
pub fn print(flags: &Flags, directory: &Path) -> anyhow::Result<()> {
    let recording =
        Recording::open_with(&[directory], &OpenOptions::default(), &output::progress())?;
    let analyzer = match recording.counters()? {
        Counters::Present(analyzer) => analyzer,
        // The reason was given as the recording was saved.
        Counters::Absent { .. } if flags.quiet => return Ok(()),
        Counters::Absent { timeline, .. } => return Ok(output::print(&findings(&timeline)?)?),
    };
    let analysis = analyzer.analyze(&analysis::Settings::default())?;
    output::warn(&analysis.warnings);
    let name_level = flags.kernel_verbose;
    let has_page = flags.html.is_some();
    let display =
        views::Display { width: output::width(), name_level, has_page, ..Default::default() };
    let mut document =
        if flags.quiet { Document::default() } else { one_screen(&recording, &analysis, &display) };
    if flags.kernel_summaries {
        document.blocks.extend(views::kernel_list(&analysis, &display).blocks);
    }
    let mut results = analysis.kernels.iter().flat_map(|kernel| &kernel.results);
    if !flags.quiet && !results.any(|results| results.verdict.cause.is_ok()) {
        document.blocks.extend(findings(&recording.timeline()?)?.blocks);
    }
    Ok(output::print(&document)?)
}

fn findings(timeline: &Timeline) -> anyhow::Result<Document> {
    Ok(overview_document(&timeline.summary()?))
}
