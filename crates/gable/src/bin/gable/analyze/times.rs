//! `analyze` on a recording with no counters: the kernel table, and why there are no verdicts.

use anyhow::bail;
use gable::analysis::{Tables, Times, views};
use gable::document::to_markdown;
use gable::page::Page;
use gable::timeline::Timeline;
use gable::{Recording, Warning, WarningKind};

use super::flags::{Flags, Format};
use super::input::InputFlags;
use crate::errors::usage_error;
use crate::output;

/// `why` says why there are no counters.
pub fn run(
    flags: &Flags,
    recording: &Recording,
    timeline: &Timeline,
    why: Warning,
) -> anyhow::Result<()> {
    let needing_counters = [
        (flags.explain.is_some(), "--explain"),
        (flags.pictures.pdf.is_some(), "--pdf"),
        (flags.files.wants_tables(), "a file of tables; `gable convert` exports the timeline"),
    ];
    if let Some((_, what)) = needing_counters.iter().find(|(is_asked, _)| *is_asked) {
        bail!("{why}\nWithout counters there is nothing for {what}");
    }
    let mut times = read(timeline, &flags.input, why)?;
    recording.add_lines(&mut times);
    let asks_tables = flags.all || flags.per_kernel || !flags.input.blocks.is_empty();
    if asks_tables || flags.pictures.roofline.shapes_plot() {
        let message = "without counters there are no metric tables and no roofline";
        times.warnings.push(Warning::new(WarningKind::MissingData, message));
    }
    if !flags.quiet {
        output::warn(&times.warnings);
    }
    let display = flags.display.resolve();
    let document = || match flags.list_stats || flags.all {
        _ if let Some(source) = flags.annotated(times.selected()) => source,
        true => views::times_list(&times, &display),
        false => views::times_summary(&times, &display),
    };
    let files = &flags.files;
    if let Some(path) = &flags.pictures.html {
        let settings = flags.input.settings(Tables::None);
        let page = Page { settings, display: display.clone(), ..Page::default() };
        gable::files::write(path, page.render(recording)?.as_bytes(), files.overwrite)?;
    }
    match flags.format {
        Format::Csv => files.emit(|out| views::write_times_cells(out, &times, &display)),
        Format::Json => files.emit(|out| views::write_times_json(out, &times)),
        Format::Markdown => files.emit(|out| out.write_all(to_markdown(&document()).as_bytes())),
        Format::Text => files.print(&document()),
    }
}

/// The views say that a trace has no counters, so `why` is a warning only if they were lost.
pub fn read(timeline: &Timeline, input: &InputFlags, why: Warning) -> anyhow::Result<Times> {
    let is_lost = why.kind == WarningKind::DamagedInput;
    if input.ranks.is_some() && !is_lost {
        return Err(usage_error(format!("--ranks chooses among profiles, and {why}")));
    }
    let mut times = timeline.times(&input.settings(Tables::None).filter)?;
    if is_lost && !times.warnings.contains(&why) {
        times.warnings.insert(0, why);
    }
    Ok(times)
}
