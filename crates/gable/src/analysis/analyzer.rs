//! The counters of a recording, with the formulas for its device.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use gable_metrics::analysis::{self, Analysis, Explanation, Filter};
use gable_metrics::{Aggregate, Blocks, Catalogue, NormalUnit, PC_SAMPLING_PANEL};
use gable_model::Workload;

use super::lines::Code;
use crate::error::Result;
use crate::progress::Progress;

/// What to analyze, and how. The default gives every kernel's verdict, and no tables.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The launches that count.
    pub filter: Filter,
    /// The panels (`17`), tables (`17.2`), metrics (`17.2.3`) or aliases (`sol`) to compute.
    pub blocks: Vec<String>,
    /// What to compute if those name none.
    pub tables: Tables,
    /// Whether each kernel gets every table too.
    pub per_kernel: bool,
    /// What counts are divided by.
    pub normal_unit: NormalUnit,
    /// How ratios are taken over launches.
    pub aggregate: Aggregate,
    /// How many of the selected kernels get the text of their instructions, if the recording lacks it
    /// and the toolkit's disassembler is installed. Each takes about half a second.
    pub disassembled: usize,
}

/// Which metric tables to compute.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tables {
    /// None.
    #[default]
    None,
    /// Those that counters were collected for.
    Recorded,
    /// All that the device has.
    All,
}

/// The counters of a recording, ready to be analyzed any number of times.
///
/// ```
/// use gable::analysis::{KernelChoice, Settings};
///
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
/// let analyzer = gable::Recording::open("examples/h100")?.analyzer()?;
/// let mut settings = Settings { blocks: vec!["sol".into()], ..Settings::default() };
/// settings.filter.kernels.push(KernelChoice::Rank(0));
/// let analysis = analyzer.analyze(&settings)?;
/// assert_eq!(analysis.selected().count(), 1);
/// assert!(analysis.quantities.get("dram_bytes").is_ok_and(|bytes| bytes > 0.0));
/// # Ok::<(), gable::Error>(())
/// ```
pub struct Analyzer {
    pub(crate) path: PathBuf,
    pub(crate) workload: Workload,
    pub(crate) catalogue: Catalogue,
    pub(crate) parts: Arc<gable_formats::Recording>,
    pub(crate) code: Code,
    pub(crate) progress: Progress,
}

impl Analyzer {
    /// The file or directory that was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The device, its ceilings, and the counters of each launch.
    pub fn workload(&self) -> &Workload {
        &self.workload
    }

    /// The metrics and rules of that device.
    pub fn catalogue(&self) -> &Catalogue {
        &self.catalogue
    }

    /// The same, to keep.
    pub fn into_catalogue(self) -> Catalogue {
        self.catalogue
    }

    /// Whether the recording was made for its PC samples alone.
    pub fn has_only_samples(&self) -> bool {
        let (number, alias, _) = PC_SAMPLING_PANEL;
        let blocks = &self.workload.recorded_blocks;
        !blocks.is_empty()
            && blocks.iter().all(|block| *block == number.to_string() || block == alias)
    }

    /// Gives the kernels their verdicts, and computes the tables.
    pub fn analyze(&self, settings: &Settings) -> Result<Analysis> {
        let disassembled = settings.disassembled;
        let settings = self.resolve(settings)?;
        let source = &self.workload.source;
        let work = || analysis::analyze(&self.workload, &self.catalogue, &settings);
        let analysis = self.progress.measuring("Analyzing", &|| Some(source.progress()), work);
        let mut analysis =
            analysis.with_context(|| format!("cannot analyze {}", self.path.display()))?;
        let of_job =
            analysis.job.iter().flat_map(|job| gable_report::job::warnings(job, "workload"));
        analysis.warnings.splice(..0, of_job);
        let selected = analysis.kernels.iter_mut().filter(|kernel| kernel.results.is_some());
        let troubles =
            self.progress.during("Reading lines", || self.code.add_lines(selected, disassembled));
        analysis.warnings.extend(troubles);
        Ok(analysis)
    }

    /// What the metric `id` means, its formula, and the values of its inputs.
    pub fn explain(&self, settings: &Settings, id: &str) -> Result<Explanation> {
        Ok(analysis::explain(&self.workload, &self.catalogue, &self.resolve(settings)?, id)?)
    }

    /// The metrics that the settings choose on this device.
    pub(crate) fn blocks(&self, settings: &Settings) -> Result<Blocks> {
        Ok(match settings.tables {
            _ if !settings.blocks.is_empty() => Blocks::parse(&self.catalogue, &settings.blocks)?,
            Tables::None => Blocks::none(),
            Tables::Recorded => Blocks::recorded(&self.catalogue, &self.workload.recorded_blocks),
            Tables::All => Blocks::default(),
        })
    }

    fn resolve(&self, settings: &Settings) -> Result<analysis::Settings> {
        Ok(analysis::Settings {
            filter: settings.filter.clone(),
            blocks: self.blocks(settings)?,
            normal_unit: settings.normal_unit,
            aggregate: settings.aggregate,
            per_kernel: settings.per_kernel,
        })
    }
}
