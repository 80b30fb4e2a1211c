//! The one page of HTML that shows all of a recording.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use gable_metrics::analysis::{Analysis, Filter, KernelChoice, TimePool};
use gable_metrics::roofline::Roofline;
use gable_model::timeline::{Event, Process};
use gable_model::{Warning, WarningKind};
use gable_report::analysis::{Counted, Display, detailed_kernels};
use gable_report::page::{Contents, Events, Kernels, Traced, render};

use crate::analysis::{Analyzer, RooflineSettings, Settings, Tables, roofline};
use crate::error::{Error, Result};
use crate::recording::{Counters, Recording};
use crate::timeline::{Summary, Timeline};

/// A page to make. What is left at its default is read from the recording.
///
/// ```
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
/// let recording = gable::Recording::open("examples/h100")?;
/// let html = gable::page::Page::default().render(&recording)?;
/// assert!(html.contains("memory-bound"));
/// # Ok::<(), gable::Error>(())
/// ```
#[derive(Clone)]
pub struct Page<'a> {
    /// The kernels and the metric tables to show.
    pub settings: Settings,
    /// What the roofline starts with.
    pub drawn: RooflineSettings,
    /// How numbers and names are shown.
    pub display: Display,
    /// The most rows in a table of the timeline's summary.
    pub rows: usize,
    /// The analysis with those settings, if it has been made already.
    pub analyzed: Option<(&'a Analyzer, &'a Analysis, &'a Roofline)>,
    /// The timeline and its summary, if that has been made already.
    pub summarised: Option<(&'a Timeline, &'a Summary)>,
}

impl Default for Page<'_> {
    fn default() -> Self {
        Self {
            settings: Settings { tables: Tables::Recorded, ..Settings::default() },
            drawn: RooflineSettings::default(),
            display: Display::default(),
            rows: 500,
            analyzed: None,
            summarised: None,
        }
    }
}

fn lack(what: &str, error: &Error) -> Warning {
    Warning::new(WarningKind::MissingData, format!("this page has no {what}: {error:#}"))
}

/// The last two parts of a path, as in `vcopy/MI300X`, tell enough and give no home directory away.
fn title(path: &Path) -> String {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let last: PathBuf = path.iter().skip(path.iter().count().saturating_sub(2)).collect();
    last.to_string_lossy().into_owned()
}

fn is_filtered(Filter { kernels, dispatches, gpus }: &Filter) -> bool {
    !kernels.is_empty() || !dispatches.is_empty() || !gpus.is_empty()
}

impl Page<'_> {
    /// The whole file. If the counters or the timeline cannot be read, it has the other and says so.
    pub fn render(&self, recording: &Recording) -> Result<String> {
        if self.summarised.is_some() {
            return self.with_timeline(recording, Vec::new());
        }
        match recording.timeline().and_then(|timeline| Ok((timeline.summary()?, timeline))) {
            Ok((summary, timeline)) => {
                let page = Page { summarised: Some((&timeline, &summary)), ..self.clone() };
                page.with_timeline(recording, Vec::new())
            }
            Err(error) => self.with_timeline(recording, vec![lack("timeline", &error)]),
        }
    }

    fn with_timeline(&self, recording: &Recording, mut warnings: Vec<Warning>) -> Result<String> {
        warnings.extend(self.summarised.iter().flat_map(|(_, summary)| summary.warnings.clone()));
        if let Some((analyzer, analysis, roofline)) = self.analyzed {
            return self.with_counters(recording, (analyzer, analysis, roofline), warnings);
        }
        let analyzed = match self.summarised {
            None => self.analyze(recording.analyzer()?).map(Some)?,
            Some((timeline, _)) if !timeline.has_counters() => None,
            Some(_) => self.try_counters(recording).unwrap_or_else(|error| {
                warnings.push(lack("verdicts from counters", &error));
                None
            }),
        };
        if let Some((analyzer, analysis, roofline)) = &analyzed {
            return self.with_counters(recording, (analyzer, analysis, roofline), warnings);
        }
        let mut pool = TimePool::new(&self.settings.filter);
        let events =
            self.events(recording, |place, process, event| pool.see(place, process, event))?;
        let with_kernels = self.summarised.filter(|(_, summary)| !summary.kernels.is_empty());
        let mut times = with_kernels.map(|(_, summary)| pool.finish(summary)).transpose()?;
        times.iter_mut().for_each(|times| recording.add_lines(times));
        let kernels = times.as_ref().map_or(Kernels::None, Kernels::Timed);
        Ok(self.write(recording, (kernels, events), warnings))
    }

    fn traced(&self) -> Option<Traced<'_>> {
        self.summarised.map(|(timeline, summary)| Traced {
            sources: &timeline.trace.sources,
            has_counters: timeline.has_counters(),
            summary,
        })
    }

    fn events(
        &self,
        recording: &Recording,
        visit: impl FnMut(usize, &Process, &Event) + Send,
    ) -> Result<Events<'_>> {
        let Some(traced) = self.traced() else { return Ok(Events::default()) };
        recording
            .progress
            .during("Drawing", || Events::read(traced, visit))
            .map_err(Error::from_boxed)
    }

    fn try_counters(
        &self,
        recording: &Recording,
    ) -> Result<Option<(Analyzer, Analysis, Roofline)>> {
        anyhow::ensure!(
            recording.is_whole(),
            "they are of whole runs and the kernels' own names, and the timeline was narrowed or renamed"
        );
        match recording.counters()? {
            Counters::Present(analyzer) => self.analyze(*analyzer).map(Some),
            Counters::Absent { why, .. } => anyhow::bail!("{why}"),
        }
    }

    fn analyze(&self, analyzer: Analyzer) -> Result<(Analyzer, Analysis, Roofline)> {
        let mut analysis = analyzer.analyze(&self.settings)?;
        let roofline = roofline(&analyzer, &analysis, &self.drawn, self.display.listed)?;
        analysis.warnings.extend(roofline.warnings(&roofline.types_in_use(self.display.listed)));
        Ok((analyzer, analysis, roofline))
    }

    fn with_counters(
        &self,
        recording: &Recording,
        (analyzer, analysis, roofline): (&Analyzer, &Analysis, &Roofline),
        mut warnings: Vec<Warning>,
    ) -> Result<String> {
        // The tables of several kernels take a second pass, over as many as the page has room for.
        let mut detailed = Settings { per_kernel: true, ..self.settings.clone() };
        let longest = analysis.selected().take(detailed_kernels(analysis).max(1));
        detailed.filter.kernels =
            longest.map(|(kernel, _)| KernelChoice::Rank(kernel.rank)).collect();
        let per_kernel = (analysis.selected().count() > 1).then(|| analyzer.analyze(&detailed));
        let per_kernel = per_kernel.transpose()?;
        let counted = Counted {
            analysis,
            per_kernel: per_kernel.as_ref(),
            roofline,
            types: &self.drawn.types,
        };
        warnings.splice(..0, analysis.warnings.iter().cloned());
        let events = self.events(recording, |_, _, _| ())?;
        Ok(self.write(recording, (Kernels::Counted(counted), events), warnings))
    }

    fn write(
        &self,
        recording: &Recording,
        (kernels, events): (Kernels<'_>, Events<'_>),
        mut warnings: Vec<Warning>,
    ) -> String {
        let mut said = HashSet::new();
        warnings.retain(|warning| said.insert(warning.message.clone()));
        let contents = Contents {
            title: &Vec::from_iter(recording.parts.paths().iter().map(|path| title(path)))
                .join(", "),
            kernels,
            is_filtered: is_filtered(&self.settings.filter),
            traced: self.traced(),
            warnings: &warnings,
            display: &self.display,
            rows: self.rows,
        };
        recording.progress.during("Drawing", || render(&contents, events))
    }
}
