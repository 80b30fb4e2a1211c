//! What `analyze` draws: the roofline in the terminal or as a PDF, and the HTML pages.

use std::path::PathBuf;

use clap::Args;
use gable_metrics::analysis::{Analysis, KernelChoice, Settings};
use gable_metrics::roofline::{DataType, Roofline};
use gable_report::Document;
use gable_report::analysis::{self as views, Display, PageContents};
use gable_report::roofline::{self, Scene};

use super::flags::{Flags, Format};
use super::input::Opened;
use super::roofline::{RooflineFlags, by_file};
use crate::shims::Dialect;
use crate::{output, usage_error};

/// The panel of tables 4.1 and 4.2.
const ROOFLINE_PANEL: u32 = 4;
/// More ranks would make a file's name too long.
const RANKS_IN_NAME: usize = 16;

#[derive(Args)]
pub struct PictureFlags {
    /// Write a page with the verdicts, the roofline, the memory chart and every table
    #[arg(long, value_name = "FILE", help_heading = "Files")]
    pub html: Option<PathBuf>,

    /// Write the roofline as a PDF
    #[arg(long, value_name = "FILE", help_heading = "Files")]
    pub pdf: Option<PathBuf>,

    #[command(flatten)]
    pub roofline: RooflineFlags,
}

impl PictureFlags {
    /// Finds mistakes before the analysis, which may take long.
    pub fn check(&self, overwrite: bool) -> anyhow::Result<()> {
        self.roofline.check()?;
        if self.roofline.kernel_names && self.pdf.is_none() {
            return Err(usage_error("--kernel-names adds a legend to a PDF; add --pdf FILE"));
        }
        if self.html.is_some() && self.html == self.pdf {
            return Err(usage_error("--html and --pdf name the same file"));
        }
        match self.html.iter().chain(&self.pdf).find(|path| !overwrite && path.exists()) {
            Some(path) => Err(output::already_exists(path)),
            None => Ok(()),
        }
    }
}

/// The roofline of one analysis, and the places where it is drawn.
pub struct Pictures<'a> {
    flags: &'a Flags,
    opened: &'a Opened,
    display: &'a Display,
    pub roofline: Roofline,
    types: Vec<&'static DataType>,
    in_terminal: bool,
    in_workload: bool,
}

impl<'a> Pictures<'a> {
    /// Adds the roofline's warnings to the analysis, if the roofline is shown anywhere.
    pub fn new(
        flags: &'a Flags,
        dialect: Dialect,
        opened: &'a Opened,
        analysis: &mut Analysis,
        display: &'a Display,
        shows_tables: bool,
    ) -> anyhow::Result<Self> {
        let PictureFlags { html, pdf, roofline: asked } = &flags.pictures;
        let roofline = asked.roofline(opened, analysis, display)?;
        let mut types = asked.types()?;
        if types.is_empty() {
            types =
                roofline.types_in_use(if dialect == Dialect::Gable { display.listed } else { 0 });
        }
        let has_panel = analysis.panels.iter().any(|panel| panel.number == ROOFLINE_PANEL);
        let has_file = html.is_some() || pdf.is_some();
        let has_rates = roofline.points.iter().any(|point| point.rate.is_ok());
        let is_wanted = shows_tables && has_panel && has_rates || asked.shapes_plot() && !has_file;
        let is_shown = is_wanted && flags.format == Format::Text && !flags.list_stats;
        let in_terminal = is_shown && !display.plain_tables;
        let in_workload = is_shown && dialect == Dialect::RocprofCompute && opened.path.is_dir();
        if has_file || in_terminal || in_workload || asked.shapes_plot() {
            analysis.warnings.extend(roofline.warnings(&types));
        }
        Ok(Self { flags, opened, display, roofline, types, in_terminal, in_workload })
    }

    fn scene(&self, types: &[&DataType], count: usize) -> Scene {
        Scene::new(&self.roofline, types, count, self.display.name_level)
    }

    /// The document, with the plot if it belongs there.
    pub fn plotted(&self, mut document: Document) -> Document {
        if self.in_terminal {
            let scene = self.scene(&self.types, self.display.listed);
            roofline::add_plot(&mut document, &scene, self.display.width);
        }
        document
    }

    pub fn write(&self, analysis: &Analysis, settings: &Settings) -> anyhow::Result<()> {
        let PictureFlags { html, pdf, roofline: asked } = &self.flags.pictures;
        let overwrite = self.flags.files.overwrite;
        if let Some(path) = pdf {
            let scene = self.scene(&self.types, self.display.listed);
            output::write_file(path, &roofline::plot_pdf(&scene, asked.kernel_names), overwrite)?;
        }
        if let Some(path) = html {
            let page = page(
                self.opened,
                (analysis, settings),
                &self.roofline,
                &asked.types()?,
                self.display,
            )?;
            output::write_file(path, page.as_bytes(), overwrite)?;
        }
        if self.in_workload
            && let Err(error) = self.write_into_workload(analysis)
            && !self.flags.quiet
        {
            let message = format!("{error:#}; --html FILE writes the roofline elsewhere");
            output::warn_that(&message);
        }
        Ok(())
    }

    /// As rocprof-compute does: unasked, and over the files of the last run.
    fn write_into_workload(&self, analysis: &Analysis) -> anyhow::Result<()> {
        let directory = &self.opened.path;
        // The system would let root write all the same.
        let is_read_only = directory.metadata()?.permissions().readonly();
        anyhow::ensure!(!is_read_only, "{} is read-only", directory.display());
        let chosen = analysis.selected().filter(|_| !self.flags.input.kernels.is_empty());
        let ranks: String =
            chosen.take(RANKS_IN_NAME).map(|(kernel, _)| format!("_{}", kernel.rank)).collect();
        by_file(&self.roofline, &self.types).iter().try_for_each(|(name, types)| {
            let path = directory.join(format!("empirRoof_gpu-0_{name}{ranks}.html"));
            output::write_file(
                &path,
                roofline::page(&self.scene(types, usize::MAX)).as_bytes(),
                true,
            )
        })
    }
}

/// The tables of several kernels take a second pass, over as many as the page has room for.
pub(super) fn page(
    opened: &Opened,
    (analysis, settings): (&Analysis, &Settings),
    roofline: &Roofline,
    types: &[&'static DataType],
    display: &Display,
) -> anyhow::Result<String> {
    let mut detailed = Settings { per_kernel: true, ..settings.clone() };
    let longest = analysis.selected().take(views::detailed_kernels(analysis).max(1));
    detailed.filter.kernels = longest.map(|(kernel, _)| KernelChoice::Rank(kernel.rank)).collect();
    let per_kernel = (analysis.selected().count() > 1).then(|| opened.analyze(&detailed));
    let per_kernel = per_kernel.transpose()?;

    // The last two parts, as in `vcopy/MI300X`, tell enough and give no home directory away.
    let path = std::path::absolute(&opened.path)?;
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
