//! `gable analyze`: the verdicts and tables of a recording.

pub mod comparison;
pub mod display;
pub mod files;
mod flags;
pub mod input;
mod pc_sampling;
mod pictures;
mod repeats;
pub mod roofline;
mod several;
mod times;

use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use gable::Vendor;
use gable::analysis::views::{self, Display};
use gable::analysis::{self, Analysis, Analyzer, Catalogue, Export, ExportDatabase, Tables};
use gable::document::{Document, to_markdown, to_text};
use gable::timeline::{hottest_document, steps_document};
use gable::{Counters, Recording};

use flags::Format;
pub use flags::{Flags, Layout};
use pictures::Pictures;

use crate::errors::usage_error;
use crate::output;

/// One screen.
const SUMMARY_LINES: usize = 50;

pub fn run(mut flags: Flags, layout: Layout) -> anyhow::Result<ExitCode> {
    let paths = recording_paths(&mut flags);
    flags.pictures.check(flags.files.overwrite)?;
    flags.files.check()?;
    let catalogue = |arch: &Option<String>| listed_catalogue(&flags, arch.as_deref(), &paths);
    if let Some(arch) = &flags.list_metrics {
        flags.files.print(&views::metric_list(&catalogue(arch)?))?;
    } else if let Some(arch) = &flags.list_blocks {
        flags.files.print(&views::block_list(&catalogue(arch)?))?;
    } else {
        match &paths[..] {
            [] => return Err(usage_error("name a recording: gable analyze DIR")),
            [path] => {
                flags.limits.refuse_gate()?;
                let recording = flags.input.open(path)?;
                match recording.counters()? {
                    Counters::Present(analyzer) => {
                        analyze_one(&flags, layout, &recording, &analyzer)?
                    }
                    Counters::Absent { why, timeline } => {
                        times::run(&flags, &recording, &timeline, why)?
                    }
                }
            }
            _ => return several::run(&flags, layout, &paths),
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// In `analyze -k 0 DIR`, a list such as that of kernels takes the directory too.
fn recording_paths(flags: &mut Flags) -> Vec<PathBuf> {
    let mut paths: Vec<_> = flags.directory.iter().chain(&flags.paths).cloned().collect();
    let roofline::RooflineFlags { data_types, memory_levels, .. } = &mut flags.pictures.roofline;
    for list in [&mut flags.input.kernels, &mut flags.input.blocks, data_types, memory_levels] {
        if paths.is_empty() && list.len() > 1 {
            paths.extend(list.pop_if(|last| Path::new(last).exists()).map(PathBuf::from));
        }
    }
    paths
}

fn listed_catalogue(
    flags: &Flags,
    arch: Option<&str>,
    paths: &[PathBuf],
) -> anyhow::Result<Catalogue> {
    match (arch, paths.first()) {
        (Some(arch), _) => flags.input.catalogue(arch),
        (None, Some(path)) => Ok(flags.input.open(path)?.analyzer()?.into_catalogue()),
        (None, None) => {
            Err(usage_error("name an architecture, such as gfx942 or sm_90, or a workload"))
        }
    }
}

fn analyze_one(
    flags: &Flags,
    layout: Layout,
    recording: &Recording,
    analyzer: &Analyzer,
) -> anyhow::Result<()> {
    let shows_tables = flags.all
        || flags.per_kernel
        || !flags.input.blocks.is_empty()
        || analyzer.has_only_samples()
        || layout.tables;
    let is_for_scripts = matches!(flags.format, Format::Csv | Format::Json);
    let unasked = if flags.all || is_for_scripts {
        Tables::All
    } else if shows_tables && !flags.list_stats
        || flags.files.wants_tables()
        || flags.pictures.html.is_some()
    {
        Tables::Recorded
    } else {
        Tables::None
    };
    let mut settings = flags.input.settings(unasked);
    settings.per_kernel = flags.per_kernel;
    settings.disassembled = flags.annotated_kernels();
    if let Some(id) = &flags.explain {
        let explanation = analyzer.explain(&settings, id)?;
        return flags.files.print(&views::explanation(&explanation));
    }

    let mut analysis = analyzer.analyze(&settings)?;
    let display = flags.display.resolve();
    let pictures = Pictures::new(flags, layout, analyzer, &mut analysis, &display, shows_tables)?;
    let samples = flags.samples.chosen(analyzer, &settings, &mut analysis)?;
    if !flags.quiet {
        output::warn(&analysis.warnings);
    }
    let files = &flags.files;
    if files.wants_database() {
        let samples = samples.as_deref().unwrap_or_default();
        let export = Export { analyzer, settings: &settings, analysis: &analysis, samples };
        files.export(ExportDatabase::fill(&[export], &output::progress())?)?;
    }
    let mut document = match flags.format {
        _ if is_for_scripts || files.wants_database() => Document::default(),
        _ if let Some(source) = flags.annotated(analysis.selected().map(|(one, _)| one)) => source,
        _ if flags.list_stats => views::statistics(&analysis, &display),
        _ if shows_tables => pictures.plotted(views::tables(&analysis, &display)),
        _ => {
            let display = Display { has_page: flags.pictures.html.is_some(), ..display.clone() };
            pictures.plotted(one_screen(recording, &analysis, &display))
        }
    };
    if let Some(samples) = &samples {
        if shows_tables && flags.annotated_kernels() == 0 {
            document.blocks.extend(flags.samples.document(samples, &display).blocks);
        }
        analysis::add_samples_as_metrics(samples, &mut analysis);
    }
    files.save_tables(|| views::saved_tables(&analysis, &display))?;
    pictures.write(recording, &analysis, &settings)?;
    // The process is about to end, and freeing every cell would take a tenth of a short analysis.
    let analysis = ManuallyDrop::new(analysis);
    let document = ManuallyDrop::new(document);
    match flags.format {
        _ if files.wants_database() => Ok(()),
        Format::Csv => files.emit(|out| views::write_cells(out, &analysis, &display)),
        Format::Json => files.emit(|out| views::write_json(out, &analysis, &pictures.roofline)),
        Format::Markdown => files.emit(|out| out.write_all(to_markdown(&document).as_bytes())),
        Format::Text => files.print(&document),
    }
}

/// The steps or the hot functions of a Python program and the verdicts, on a screen that the warnings share.
pub fn one_screen(recording: &Recording, analysis: &Analysis, display: &Display) -> Document {
    let warnings = output::without_colour(&output::warning_text(&analysis.warnings));
    let warning_lines: usize =
        warnings.lines().map(|line| line.chars().count().div_ceil(display.width)).sum();
    // `report` says why a timeline fails.
    let timeline = recording.is_profile_of_python().then(|| recording.timeline());
    let summary = timeline.and_then(|timeline| timeline.and_then(|it| it.summary()).ok());
    let is_on_cpu = analysis.device.vendor == Vendor::Cpu;
    // With some kernels chosen, the question is about those.
    let whole = summary.as_ref().filter(|_| analysis.selected().count() == analysis.kernels.len());
    let lead = whole.map(|summary| match steps_document(summary, Some(analysis)) {
        steps if steps.blocks.is_empty() && is_on_cpu => hottest_document(&summary.sampled),
        steps => steps,
    });
    let mut document = lead.unwrap_or_default();
    let taken_lines = warning_lines + to_text(&document, display.width).lines().count();
    let operators = summary.as_ref().map(|summary| &summary.operators);
    let verdicts =
        views::summary(analysis, operators, display, SUMMARY_LINES.saturating_sub(taken_lines));
    document.blocks.extend(verdicts.blocks);
    document
}
