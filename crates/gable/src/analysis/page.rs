//! The page of HTML with a recording's verdicts, roofline and tables.

use std::path::{Path, PathBuf};

use gable_metrics::analysis::{Analysis, KernelChoice};
use gable_metrics::roofline::{DataType, Roofline};
use gable_report::analysis::{self as views, Display, PageContents};

use super::analyzer::{Analyzer, Settings, Tables};
use super::roofline::{RooflineSettings, roofline};
use crate::error::Result;
use crate::files;

/// The page of an `analysis` that was made with `settings`. Its roofline begins with the roofs of
/// `types`, or else of those that the kernels use.
pub fn page(
    analyzer: &Analyzer,
    settings: &Settings,
    analysis: &Analysis,
    roofline: &Roofline,
    types: &[&'static DataType],
    display: &Display,
) -> Result<String> {
    // The tables of several kernels take a second pass, over as many as the page has room for.
    let mut detailed = Settings { per_kernel: true, ..settings.clone() };
    let longest = analysis.selected().take(views::detailed_kernels(analysis).max(1));
    detailed.filter.kernels = longest.map(|(kernel, _)| KernelChoice::Rank(kernel.rank)).collect();
    let per_kernel = (analysis.selected().count() > 1).then(|| analyzer.analyze(&detailed));
    let per_kernel = per_kernel.transpose()?;

    // The last two parts, as in `vcopy/MI300X`, tell enough and give no home directory away.
    let path = std::path::absolute(&analyzer.path)?;
    let title: PathBuf = path.iter().skip(path.iter().count().saturating_sub(2)).collect();
    let contents = PageContents {
        title: &title.to_string_lossy(),
        analysis,
        per_kernel: per_kernel.as_ref(),
        roofline,
        types,
    };
    Ok(views::page(&contents, display))
}

/// Writes the page of all that was recorded, over any file at `path`.
pub fn write_page(analyzer: &Analyzer, drawn: &RooflineSettings, path: &Path) -> Result<()> {
    let display = Display::default();
    let settings = Settings { tables: Tables::Recorded, ..Settings::default() };
    let analysis = analyzer.analyze(&settings)?;
    let roofline = roofline(analyzer, &analysis, drawn, display.listed)?;
    let text = page(analyzer, &settings, &analysis, &roofline, &drawn.types, &display)?;
    files::write(path, text.as_bytes(), true)
}
