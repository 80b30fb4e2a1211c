//! What `analyze` draws: the roofline in the terminal or as a PDF, and the HTML pages.

use gable::analysis::views::{self, Display, Scene};
use gable::analysis::{self, Analysis, Analyzer, DataType, Roofline, RooflineSettings, Settings};
use gable::document::Document;
use gable::page::Page;
use gable::{Recording, files};

use super::flags::{Flags, Format, Layout, PictureFlags};
use crate::output;

/// The panel of tables 4.1 and 4.2.
const ROOFLINE_PANEL: u32 = 4;

/// The roofline of one analysis, and the places where it is drawn.
pub struct Pictures<'a> {
    flags: &'a Flags,
    analyzer: &'a Analyzer,
    display: &'a Display,
    drawn: RooflineSettings,
    pub roofline: Roofline,
    types: Vec<&'static DataType>,
    in_terminal: bool,
    in_workload: bool,
}

impl<'a> Pictures<'a> {
    /// Adds the roofline's warnings to the analysis, if the roofline is shown anywhere.
    pub fn new(
        flags: &'a Flags,
        layout: Layout,
        analyzer: &'a Analyzer,
        analysis: &mut Analysis,
        display: &'a Display,
        shows_tables: bool,
    ) -> anyhow::Result<Self> {
        let PictureFlags { html, pdf, roofline: asked } = &flags.pictures;
        let drawn = asked.settings()?;
        let roofline = analysis::roofline(analyzer, analysis, &drawn, display.listed)?;
        let mut types = drawn.types.clone();
        if types.is_empty() {
            types = roofline.types_in_use(if layout.fp32_roofs { 0 } else { display.listed });
        }
        let has_panel = analysis.panels.iter().any(|panel| panel.number == ROOFLINE_PANEL);
        let has_file = html.is_some() || pdf.is_some();
        let has_rates = roofline.points.iter().any(|point| point.rate.is_ok());
        let is_wanted = shows_tables && has_panel && has_rates || asked.shapes_plot() && !has_file;
        let is_shown = is_wanted && flags.format == Format::Text && !flags.list_stats;
        let in_terminal = is_shown && !display.plain_tables;
        let in_workload = is_shown && layout.roofline_pages && analyzer.path().is_dir();
        if has_file || in_terminal || in_workload || asked.shapes_plot() {
            analysis.warnings.extend(roofline.warnings(&types));
        }
        Ok(Self { flags, analyzer, display, drawn, roofline, types, in_terminal, in_workload })
    }

    fn scene(&self) -> Scene {
        Scene::new(&self.roofline, &self.types, self.display.listed, self.display.name_level)
    }

    /// The document, with the plot if it belongs there.
    pub fn plotted(&self, mut document: Document) -> Document {
        if self.in_terminal {
            views::add_plot(&mut document, &self.scene(), self.display.width);
        }
        document
    }

    pub fn write(
        &self,
        recording: &Recording,
        analysis: &Analysis,
        settings: &Settings,
    ) -> anyhow::Result<()> {
        let Self { flags, analyzer, display, roofline, drawn, .. } = self;
        let overwrite = flags.files.overwrite;
        if let Some(path) = &flags.pictures.pdf {
            files::write(path, &views::plot_pdf(&self.scene(), drawn.kernel_names), overwrite)?;
        }
        if let Some(path) = &flags.pictures.html {
            let page = Page {
                settings: settings.clone(),
                drawn: drawn.clone(),
                display: (*display).clone(),
                analyzed: Some((analyzer, analysis, roofline)),
                ..Page::default()
            };
            files::write(path, page.render(recording)?.as_bytes(), overwrite)?;
        }
        if self.in_workload {
            let chosen = analysis.selected().filter(|_| !flags.input.kernels.is_empty());
            let chosen = Vec::from_iter(chosen.map(|(kernel, _)| kernel.rank));
            let directory = analyzer.path();
            let written = analysis::write_roofline_pages(
                directory,
                roofline,
                &self.types,
                &chosen,
                display.name_level,
            );
            if let (Err(error), false) = (written, flags.quiet) {
                output::warn_that(&format!("{error:#}; --html FILE writes the roofline elsewhere"));
            }
        }
        Ok(())
    }
}
