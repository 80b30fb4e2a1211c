//! The hierarchical roofline: a device's roofs, and each kernel's place under them.

mod cpu;
mod kinds;
mod roofs;

use std::sync::Arc;

use gable_model::{Dispatch, Vendor, Warning, WarningKind};

pub use kinds::{DATA_TYPES, DataType, LEVELS, Level};

use crate::terms::Terms;
pub use roofs::{Peak, Roof};

use crate::analysis::{Analysis, Kernel, Quantities};
use crate::{Unknown, Value};

/// Roofs and points.
#[derive(Clone, Debug)]
pub struct Roofline {
    /// The device's model and architecture.
    pub device: String,
    /// The chosen memory levels, from device memory inwards.
    pub levels: Vec<MemoryLevel>,
    /// The compute roofs of every type that the device has.
    pub peaks: Vec<Peak>,
    /// The selected kernels or their longest dispatches, longest first.
    pub points: Vec<Point>,
}

/// A memory level of one device.
#[derive(Clone, Debug)]
pub struct MemoryLevel {
    /// Its place in [`LEVELS`].
    pub index: usize,
    /// What the vendor calls it.
    pub label: &'static str,
    /// Its bandwidth, if that is known.
    pub roof: Option<Roof>,
}

/// A kernel or a dispatch. The type of the roofs does not move it: all floating-point work counts.
#[derive(Clone, Debug)]
pub struct Point {
    /// The kernel's name.
    pub kernel: Arc<str>,
    /// The kernel's rank.
    pub rank: usize,
    /// The dispatch's id, if the point is one dispatch.
    pub dispatch: Option<u64>,
    /// GFLOP/s.
    pub rate: Value,
    /// FLOPs per byte at each of [`Roofline::levels`].
    pub intensities: Vec<Value>,
    /// The type of most of its floating-point work.
    pub main_type: Option<&'static DataType>,
}

impl Roofline {
    /// The roofline of the selected kernels, or of `dispatches` if they are given.
    pub fn new(
        analysis: &Analysis,
        chosen: &[&Level],
        dispatches: Option<&[(Dispatch, Quantities)]>,
    ) -> Self {
        let terms = Terms::of(&analysis.device.arch);
        let is_cpu = analysis.device.vendor == Vendor::Cpu;
        let levels = terms.levels().filter(|(index, _)| chosen.contains(&&LEVELS[*index]));
        let levels = levels.map(|(index, label)| {
            let Level { stem, ceiling, .. } = LEVELS[index];
            let roof = match is_cpu {
                true => cpu::roof(analysis, &format!("{stem}_roof")),
                false => roof(analysis, &[ceiling], Some(&format!("{stem}_bytes"))),
            };
            MemoryLevel { index, label, roof }
        });
        let levels: Vec<_> = levels.collect();
        let peaks = DATA_TYPES.iter().flat_map(|data_type| {
            let pipes = [(terms.vector, &data_type.vector), (terms.matrix, &data_type.matrix)];
            pipes.into_iter().filter_map(move |(unit, pipe)| {
                let roof = roof(analysis, pipe.ceilings, pipe.work)?;
                Some(Peak { data_type, label: format!("Peak {unit}-{}", data_type.name), roof })
            })
        });
        let peaks = if is_cpu { cpu::peaks(analysis) } else { peaks.collect() };
        let of_dispatch = |(dispatch, quantities): &(Dispatch, Quantities)| {
            let kernel = analysis.kernels.iter().find(|kernel| kernel.name == dispatch.kernel)?;
            Some(Point { dispatch: Some(dispatch.id), ..Point::new(kernel, quantities, &levels) })
        };
        let points = match dispatches {
            Some(dispatches) => dispatches.iter().filter_map(of_dispatch).collect(),
            None => analysis
                .selected()
                .map(|(kernel, results)| Point::new(kernel, &results.quantities, &levels))
                .collect(),
        };
        let part = if is_cpu { cpu::part_in_use(analysis) } else { analysis.device.arch.clone() };
        Self { device: format!("{} ({part})", analysis.device.model), levels, peaks, points }
    }

    /// The types that the device has a roof for.
    pub fn types(&self) -> Vec<&'static DataType> {
        let mut types: Vec<_> = self.peaks.iter().map(|peak| peak.data_type).collect();
        types.dedup();
        types
    }

    /// The types that the first `count` points mostly compute in, or else FP32.
    pub fn types_in_use(&self, count: usize) -> Vec<&'static DataType> {
        let mut types = self.types();
        types
            .retain(|one| self.points.iter().take(count).any(|point| point.main_type == Some(one)));
        if types.is_empty() { DataType::named("FP32").into_iter().collect() } else { types }
    }

    /// What a reader of a plot of these types should know about its roofs.
    pub fn warnings(&self, types: &[&DataType]) -> Vec<Warning> {
        let available = self.types();
        let device = &self.device;
        let names = available.iter().map(|one| one.name).collect::<Vec<_>>().join(", ");
        let others = if names.is_empty() { "none" } else { &names };
        let mut messages: Vec<_> = (types.iter().filter(|one| !available.contains(one)))
            .map(|one| {
                format!("{device} has no {} roof, so it is skipped; it has {others}", one.name)
            })
            .collect();
        messages.extend(self.levels.iter().filter(|level| level.roof.is_none()).map(|level| {
            format!("the {} bandwidth of {device} is not known, so it has no roof", level.label)
        }));

        let bandwidths = self.levels.iter().filter_map(|level| Some((level.label, level.roof?)));
        let peaks = self.peaks.iter().filter(|peak| types.contains(&peak.data_type));
        let (measured, stated): (Vec<_>, Vec<_>) = bandwidths
            .chain(peaks.map(|peak| (peak.label.as_str(), peak.roof)))
            .partition(|(_, roof)| roof.is_measured);
        let stated: Vec<_> = stated.iter().map(|(label, _)| *label).collect();
        messages.extend((!stated.is_empty()).then(|| match measured[..] {
            [] => "no usable roofline.csv gives measured ceilings, so the roofline uses data-sheet peaks".to_owned(),
            _ => format!("roofline.csv lacks {}, so the roofline uses data-sheet peaks there", stated.join(", ")),
        }));
        messages.into_iter().map(|text| Warning::new(WarningKind::MissingData, text)).collect()
    }
}

fn roof(analysis: &Analysis, ceilings: &[&str], work: Option<&str>) -> Option<Roof> {
    let measured = ceilings.iter().find_map(|name| analysis.ceilings.get(*name).copied());
    let value = measured.or_else(|| analysis.quantities.get(&format!("{}_peak", work?)).ok())?;
    (value > 0.0 && value.is_finite()).then_some(Roof { value, is_measured: measured.is_some() })
}

impl Point {
    fn new(kernel: &Kernel, quantities: &Quantities, levels: &[MemoryLevel]) -> Self {
        let work = |data_type: &DataType| {
            let names = [data_type.vector.work, data_type.matrix.work].into_iter().flatten();
            names.filter_map(|name| quantities.get(name).ok()).sum::<f64>()
        };
        let intensity = |level: &MemoryLevel| {
            quantities.get(&format!("{}_intensity", LEVELS[level.index].stem))
        };
        Self {
            kernel: Arc::clone(&kernel.name),
            rank: kernel.rank,
            dispatch: None,
            rate: quantities.get("flop_rate"),
            intensities: levels.iter().map(intensity).collect(),
            main_type: (DATA_TYPES.iter().filter(|one| !one.is_integer() && work(one) > 0.0))
                .max_by(|a, b| work(a).total_cmp(&work(b))),
        }
    }

    /// Its intensity and rate at one of [`Roofline::levels`], if logarithmic axes can show them.
    pub fn place(&self, level: usize) -> Option<(f64, f64)> {
        let shown = |value: &Value| value.clone().ok().filter(|one| *one > 0.0 && one.is_finite());
        shown(&self.intensities[level]).zip(shown(&self.rate))
    }

    /// Why it has no place at any level, if it has none.
    pub fn absence(&self) -> Option<String> {
        if (0..self.intensities.len()).any(|level| self.place(level).is_some()) {
            return None;
        }
        let mut unknowns = self.intensities.iter().filter_map(|one| one.as_ref().err());
        Some(match (&self.rate, unknowns.find(|reason| **reason != Unknown::ZeroDivisor)) {
            (Err(reason), _) => format!("its FLOP rate is unknown: {reason}"),
            (Ok(0.0), _) => {
                "it does no floating-point work, so it has no FLOP rate to plot".to_owned()
            }
            (_, Some(reason)) => format!("its traffic is unknown: {reason}"),
            (_, None) => "it moves no bytes at the chosen levels".to_owned(),
        })
    }
}
