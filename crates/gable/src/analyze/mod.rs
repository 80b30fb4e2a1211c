//! `gable analyze`: the verdicts and tables of a counter workload.

pub mod database;
pub mod files;
pub mod flags;
pub mod input;
pub mod panels;
pub mod pc_sampling;
mod pictures;
pub mod roofline;
mod several;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use gable_metrics::analysis::{self, Analysis};
use gable_metrics::{Blocks, Catalogue};
use gable_report::analysis::{self as views, Display};
use gable_report::{Document, markdown};

pub use flags::Flags;
use flags::Format;
use input::{InputFlags, Normalisation, Opened};
use pictures::Pictures;

use crate::shims::Dialect;
use crate::{output, usage_error};

/// One screen.
const SUMMARY_LINES: usize = 50;

pub fn run(mut flags: Flags, dialect: Dialect) -> anyhow::Result<ExitCode> {
    if let Some((flag, instead)) = flags.old.refused() {
        return Err(usage_error(format!("gable has no {flag}; {instead}")));
    }
    if dialect == Dialect::Omniperf {
        flags.input.normal_unit.get_or_insert(Normalisation::Wave);
    }
    let paths = workload_paths(&mut flags);
    flags.pictures.check(flags.files.overwrite)?;
    flags.files.check()?;
    if let Some(arch) = &flags.list_metrics {
        flags.files.print(&views::metric_list(&listed_catalogue(
            &flags,
            arch.as_deref(),
            &paths,
        )?))?;
    } else if let Some(arch) = &flags.list_blocks {
        flags.files.print(&views::block_list(&listed_catalogue(
            &flags,
            arch.as_deref(),
            &paths,
        )?))?;
    } else {
        match &paths[..] {
            [] => return Err(usage_error("name a workload: gable analyze DIR")),
            [path] => {
                flags.limits.refuse_gate()?;
                analyze_one(&flags, dialect, &flags.input.open(path)?)?;
            }
            _ => return several::run(&flags, dialect, &paths),
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// What to print of a workload that was just recorded, besides its warnings.
pub struct Closing {
    pub verdicts: bool,
    /// The table of kernels.
    pub kernels: bool,
    pub name_level: u8,
}

pub fn print_recorded(path: &Path, closing: Closing) -> anyhow::Result<()> {
    let input = InputFlags::default();
    let opened = input.open(path)?;
    let analysis = opened.analyze(&input.settings(&opened.catalogue, Blocks::none())?)?;
    output::warn(&analysis.warnings);
    let display =
        Display { width: output::width(), name_level: closing.name_level, ..Display::default() };
    let kernels = closing.kernels.then(|| views::kernel_list(&analysis, &display));
    let parts = closing.verdicts.then(|| summary(&analysis, &display)).into_iter().chain(kernels);
    Ok(output::print(&Document { blocks: parts.flat_map(|part| part.blocks).collect() })?)
}

/// Writes the page of a workload that was just recorded, over any file at `page`.
pub fn write_page(
    workload: &Path,
    page: &Path,
    flags: &roofline::RooflineFlags,
) -> anyhow::Result<()> {
    let input = InputFlags::default();
    let display = Display::default();
    let opened = input.open(workload)?;
    let blocks = Blocks::recorded(&opened.catalogue, &opened.workload.recorded_blocks);
    let settings = input.settings(&opened.catalogue, blocks)?;
    let analysis = opened.analyze(&settings)?;
    let roofline = flags.roofline(&opened, &analysis, &display)?;
    let text =
        pictures::page(&opened, (&analysis, &settings), &roofline, &flags.types()?, &display)?;
    output::write_file(page, text.as_bytes(), true)
}

/// In `analyze -k 0 DIR`, a list such as that of kernels takes the directory too.
fn workload_paths(flags: &mut Flags) -> Vec<PathBuf> {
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
        (None, Some(path)) => Ok(flags.input.open(path)?.catalogue),
        (None, None) => {
            Err(usage_error("name an architecture, such as gfx942 or sm_90, or a workload"))
        }
    }
}

fn analyze_one(flags: &Flags, dialect: Dialect, opened: &Opened) -> anyhow::Result<()> {
    let Opened { workload, catalogue, .. } = opened;
    let shows_tables = flags.all
        || flags.per_kernel
        || !flags.input.blocks.is_empty()
        || pc_sampling::has_only_samples(opened)
        || dialect != Dialect::Gable;
    let is_for_scripts = matches!(flags.format, Format::Csv | Format::Json);
    let unasked = if flags.all || is_for_scripts {
        Blocks::default()
    } else if shows_tables && !flags.list_stats
        || flags.files.wants_tables()
        || flags.pictures.html.is_some()
    {
        Blocks::recorded(catalogue, &workload.recorded_blocks)
    } else {
        Blocks::none()
    };
    let mut settings = flags.input.settings(catalogue, unasked)?;
    settings.per_kernel = flags.per_kernel || flags.files.wants_database();
    if let Some(id) = &flags.explain {
        let explanation = analysis::explain(workload, catalogue, &settings, id)?;
        return flags.files.print(&views::explanation(&explanation));
    }

    let mut analysis = opened.analyze(&settings)?;
    let display = flags.display.resolve();
    let pictures = Pictures::new(flags, dialect, opened, &mut analysis, &display, shows_tables)?;
    let samples = flags.samples.chosen(opened, &settings, &mut analysis)?;
    if !flags.quiet {
        output::warn(&analysis.warnings);
    }
    let files = &flags.files;
    if files.wants_database() {
        let samples = samples.as_deref().unwrap_or_default();
        files.export(&[database::Export { opened, analysis: &analysis, samples }])?;
    }
    let mut document = match flags.format {
        _ if is_for_scripts || files.wants_database() => Document::default(),
        _ if flags.list_stats => views::statistics(&analysis, &display),
        _ if shows_tables => pictures.plotted(views::tables(&analysis, &display)),
        _ => pictures.plotted(summary(&analysis, &display)),
    };
    if let Some(samples) = &samples {
        if shows_tables {
            document.blocks.extend(flags.samples.document(samples, &display).blocks);
        }
        pc_sampling::add_as_metrics(samples, &mut analysis);
    }
    files.write(&analysis, &display)?;
    pictures.write(&analysis, &settings)?;
    match flags.format {
        _ if files.wants_database() => Ok(()),
        Format::Csv => files.emit(|out| views::write_cells(out, &analysis, &display)),
        Format::Json => files.emit(|out| views::write_json(out, &analysis, &pictures.roofline)),
        Format::Markdown => files.emit(|out| out.write_all(markdown::render(&document).as_bytes())),
        Format::Text => files.print(&document),
    }
}

/// The warnings share the screen.
fn summary(analysis: &Analysis, display: &Display) -> Document {
    let warnings = output::without_colour(&output::warning_text(&analysis.warnings));
    let warning_lines: usize =
        warnings.lines().map(|line| line.chars().count().div_ceil(display.width)).sum();
    views::summary(analysis, display, SUMMARY_LINES.saturating_sub(warning_lines))
}
