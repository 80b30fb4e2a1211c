//! From the metrics that were chosen to the counters that they need.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{bail, ensure};
use gable_collect::amd;
use gable_collect::profile::Counters;
use gable_collect::trace::Rocprofv3;
use gable_metrics::{Blocks, Catalogue, PC_SAMPLING_PANEL};
use gable_model::no_such;

use super::sets::{self, SETS, Set};
use crate::analysis::load_catalogue;
use crate::error::invalid;

/// The parts of an AMD GPU that have counters.
pub const HARDWARE_BLOCKS: [&str; 9] = ["SQ", "SQC", "TA", "TD", "TCP", "TCC", "SPI", "CPC", "CPF"];
/// What the metrics of every hardware block are divided by.
const DIVISORS: [&str; 3] = ["GRBM_GUI_ACTIVE", "GRBM_COUNT", "SQ_WAVES"];
const UNREAD_LEVELS: [&str; 2] = ["SQ_INST_LEVEL_SMEM_ACCUM", "SQ_INST_LEVEL_VMEM_ACCUM"];
/// The quantities that verdicts rest on, in the order of how often each is a kernel's limit.
const TELLING: [&str; 6] =
    ["dram_bytes", "vector_busy", "matrix_busy", "lds_bytes", "l2_bytes", "l1_bytes"];
const ROOFLINE_PANEL: u32 = 4;

/// Which counters to collect. The default is those of every metric.
#[derive(Clone, Debug, Default)]
pub struct CounterChoice {
    /// Only these, by the vendor's names.
    pub named: Vec<String>,
    /// Only those of these panels (`17`), tables (`17.2`), metrics (`17.2.3`) or aliases (`sol`).
    pub blocks: Vec<String>,
    /// Only those in these of the [`HARDWARE_BLOCKS`].
    pub hardware_blocks: Vec<String>,
    /// Only those of one of the [`set_names`](super::set_names).
    pub set: Option<String>,
    /// Only those of the roofline.
    pub roof_only: bool,
    /// A directory of the user's own panels, whose counters are collected too.
    pub config_dir: Option<PathBuf>,
    /// Whether all counters include those of AMD's panel 30, which takes a further pass.
    pub memory_bandwidth: bool,
    /// Whether they include the two level counters of CDNA that no metric reads.
    pub unread_levels: bool,
}

impl CounterChoice {
    /// The metrics of an architecture, with the user's own.
    pub fn catalogue(&self, arch: &str) -> anyhow::Result<Catalogue> {
        load_catalogue(arch, self.config_dir.as_deref())
    }

    fn ids(&self) -> Vec<String> {
        let ids = self.blocks.iter().cloned();
        ids.chain(self.roof_only.then(|| ROOFLINE_PANEL.to_string())).collect()
    }

    /// Whether only some metrics are asked for, which then matter more than the program's speed.
    pub(super) fn is_narrowed(&self) -> bool {
        self.set.is_some() || !self.ids().is_empty()
    }

    /// Whether the panel of AMD's PC samples is among the blocks.
    pub(super) fn names_pc_samples(&self) -> bool {
        let (number, alias, _) = PC_SAMPLING_PANEL;
        let is_it = |block: &String| {
            block.split('.').next() == Some(&number.to_string())
                || block.eq_ignore_ascii_case(alias)
        };
        self.blocks.iter().any(is_it)
    }

    fn set(&self) -> Option<&'static Set> {
        SETS.iter().find(|set| Some(set.name) == self.set.as_deref())
    }

    /// What the workload records of the choice, on an architecture if one is known.
    pub(super) fn recorded_blocks(&self, catalogue: Option<&Catalogue>) -> Vec<String> {
        match self.set().zip(catalogue) {
            Some((set, catalogue)) => set.ids(catalogue),
            // Hardware blocks feed any number of panels.
            None if self.hardware_blocks.is_empty() => self.ids(),
            None => Vec::new(),
        }
    }

    /// Whether the chosen metrics include the roofline.
    pub(super) fn wants_roofline(&self, catalogue: &Catalogue) -> bool {
        let chosen = Blocks::parse(catalogue, &self.recorded_blocks(None)).unwrap_or_default();
        self.set.is_none() && (chosen.is_everything() || chosen.names_panel(ROOFLINE_PANEL))
    }

    /// The counters to collect on an architecture.
    pub(crate) fn on(&self, arch: &str) -> anyhow::Result<Counters> {
        if !self.named.is_empty() {
            let suggestions = Some(Self::default().names(arch)?);
            let groups = vec![self.named.iter().cloned().collect()];
            return Ok(Counters { groups, suggestions, ..Counters::default() });
        }
        let catalogue = self.catalogue(arch)?;
        let ids = self.ids();
        let hardware = &self.hardware_blocks;
        if let Some(name) = self.set.as_ref().filter(|_| self.set().is_none()) {
            return Err(invalid(format!(
                "there is no set {name:?}; there are {}",
                sets::names().join(", ")
            )));
        }
        if let Some(name) = hardware.iter().find(|name| !HARDWARE_BLOCKS.contains(&name.as_str())) {
            return Err(invalid(format!(
                "there is no hardware block {name:?}; there are {}",
                HARDWARE_BLOCKS.join(", ")
            )));
        }
        ensure!(
            !self.roof_only || counts_flops(&catalogue),
            "--roof-only needs counters of floating-point operations, and {arch} has none; leave it \
             out for bandwidths and the other metrics"
        );
        ensure!(
            hardware.is_empty() || arch.starts_with("gfx"),
            "{arch} has no hardware block {}, which is AMD's; choose panels with -b, from \
             `gable profile --list-blocks {arch}`",
            hardware.join(" or ")
        );
        let mut groups = match self.set() {
            Some(set) => set.counter_groups(&catalogue)?,
            None if ids.is_empty() && hardware.is_empty() => self.all_groups(&catalogue)?,
            None if ids.is_empty() => Vec::new(),
            None => catalogue.counter_groups(&ids)?,
        };
        if let Some(set) = self.set().filter(|_| groups.iter().all(BTreeSet::is_empty)) {
            bail!("{arch} has no counters for the set {}", set.name);
        }
        if !hardware.is_empty() {
            let is_inside = |name: &String| {
                hardware.iter().any(|block| name.split('_').next() == Some(block))
                    || DIVISORS.contains(&name.as_str())
                    || name == "GRBM_SPI_BUSY" && hardware.iter().any(|block| block == "SPI")
            };
            let inside = |group: BTreeSet<_>| group.into_iter().filter(is_inside).collect();
            groups.extend(self.all_groups(&catalogue)?.into_iter().map(inside));
        }
        let telling = TELLING.map(|name| catalogue.counters_of(name)).into();
        Ok(Counters { groups, telling, suggestions: None })
    }

    /// The names of the counters that it comes to on an architecture.
    pub fn names(&self, arch: &str) -> anyhow::Result<Vec<String>> {
        Ok(self.on(arch)?.all())
    }

    fn all_groups(&self, catalogue: &Catalogue) -> anyhow::Result<Vec<BTreeSet<String>>> {
        let mut groups = catalogue.counter_groups(&[])?;
        if self.memory_bandwidth {
            groups.extend(catalogue.counter_groups(&["membw_analysis".into()])?);
        }
        if self.unread_levels && catalogue.arch.starts_with("gfx9") {
            groups.extend(UNREAD_LEVELS.map(|name| BTreeSet::from([name.to_owned()])));
        }
        Ok(groups)
    }
}

/// Refuses a counter that ROCm's table has for none of this machine's GPUs. It passes if either is unknown.
pub fn check_amd_counters<'a>(
    rocprofv3: &Rocprofv3,
    names: impl Iterator<Item = &'a str>,
) -> anyhow::Result<()> {
    let mut names = names.filter(|name| !name.is_empty()).peekable();
    let Some(table) = names.peek().and_then(|_| amd::CounterTable::of(rocprofv3)) else {
        return Ok(());
    };
    let gpus = amd::Machine::find().into_iter().flat_map(|machine| machine.gpus);
    let known =
        BTreeSet::from_iter(gpus.flat_map(|gpu| table.names(&gpu.device.arch)).map(String::as_str));
    // A name may be followed by the GPU that it is for.
    match names
        .filter_map(|name| name.split(':').next())
        .find(|name| !known.is_empty() && !known.contains(name))
    {
        Some(name) => Err(invalid(no_such("counter", name, known))),
        None => Ok(()),
    }
}

/// Whether kernels can be placed on a roofline.
pub fn counts_flops(catalogue: &Catalogue) -> bool {
    !catalogue.counters_of("flops").is_empty()
}
