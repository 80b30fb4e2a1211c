//! An AMD device's specifications: those recorded, the user's corrections, and the chip's own.

use std::collections::BTreeMap;
use std::path::Path;

use gable_model::{Device, Vendor, Warning, WarningCode};

use super::chips::Chip;
use super::findings::excerpt;
use super::sysinfo::{SPECS, current_name, is_spec};
use super::{Error, OpenOptions};

/// GB/s that one memory channel carries for each MHz.
const CHANNEL_GB_PER_MHZ: f64 = 0.032;

/// A device, the facts to show about it, and what had to be repaired.
pub(super) struct Machine {
    pub device: Device,
    pub details: Vec<(String, String)>,
    pub warnings: Vec<Warning>,
}

/// `fields` are those of `sysinfo.csv`. They came from `origin`, or should have.
pub(super) fn resolve(
    mut fields: Vec<(String, String)>,
    origin: &Path,
    options: &OpenOptions,
) -> Result<Machine, Error> {
    let corrected = correct(&mut fields, &options.spec_corrections)?;
    let text = |name| fields.iter().find(|(key, value)| key == name && !value.is_empty());
    let text = |name| text(name).map(|(_, value)| value.as_str());
    let arch = text("gpu_arch").map(str::to_ascii_lowercase).ok_or_else(|| {
        let problem = "it is missing or names no GPU. Restore it, or name the GPU as in \
                       --specs-correction gpu_arch:gfx942,gpu_model:MI300X";
        Error::invalid(origin, problem)
    })?;
    let chip = Chip::find(&arch, text("gpu_chip_id"), text("gpu_model"));

    let file = origin.display();
    let mut warnings = Vec::new();
    let mut specs = Specs { values: BTreeMap::new(), corrected, derived: Vec::new() };
    for (name, value) in fields.iter().filter(|(name, value)| is_spec(name) && !value.is_empty()) {
        match value.parse::<f64>().ok().filter(|value| value.is_finite() && *value >= 0.0) {
            Some(0.0) => {}
            Some(value) => drop(specs.values.insert(name.clone(), value)),
            None => warnings.push(Warning::of(
                WarningCode::DamagedDescription,
                format!("{file} gives {name} as {}, which is not used", excerpt(value)),
            )),
        }
    }
    let miscounted = specs.repair_die_count(&chip);
    for clock in ["max_sclk", "max_mclk"] {
        let is_blank = specs.get(clock).is_none() && fields.iter().any(|(name, _)| name == clock);
        if is_blank && options.upstream_times {
            warnings.push(specs.leave_blank(clock, origin));
        } else {
            specs.derive(clock, chip.number(clock));
        }
    }
    specs.complete(&chip, text("memory_partition"), text("compute_partition"));
    if !specs.derived.is_empty() {
        let defect =
            if miscounted { "describes one die of several" } else { "lacks specifications" };
        let basis = chip.text("gpu_model").unwrap_or(&arch);
        let message =
            format!("{file} {defect}; taken from the {basis}: {}", specs.derived.join(", "));
        warnings.push(Warning::of(WarningCode::RepairedSpecifications, message));
    }

    let recorded = text("gpu_model").filter(|_| !miscounted);
    let model =
        recorded.or(chip.text("gpu_model")).or(text("gpu_model")).or(chip.text("gpu_series"));
    let model = model.map_or_else(|| arch.clone(), str::to_ascii_uppercase);
    let device = Device { vendor: Vendor::Amd, arch, model, specs: specs.values };
    Ok(Machine { details: details(fields, &device), device, warnings })
}

/// Completes what the driver says of a GPU, in the fields of `sysinfo.csv`, from the table of chips.
/// `None` if the fields name no architecture.
pub fn describe_amd_gpu(fields: Vec<(String, String)>) -> Option<(Device, Vec<(String, String)>)> {
    let Machine { device, mut details, .. } =
        resolve(fields, Path::new(""), &OpenOptions::default()).ok()?;
    let series = Chip::find(&device.arch, None, None).text("gpu_series");
    details.extend(series.map(|series| ("gpu_series".to_owned(), series.to_owned())));
    Some((device, details))
}

/// Applies the user's corrections and returns the names of the fields that they set.
fn correct(
    fields: &mut Vec<(String, String)>,
    corrections: &[(String, String)],
) -> Result<Vec<String>, Error> {
    let mut corrected = Vec::new();
    for (key, value) in corrections {
        let recorded = fields.iter().map(|(name, _)| name.as_str()).find(|name| name == key);
        let name = current_name(key).or(recorded).map(str::to_owned).ok_or_else(|| {
            unknown_key(
                key,
                ["gpu_arch", "gpu_model"].into_iter().chain(SPECS.iter().map(|n| n[0])),
            )
        })?;
        if is_spec(&name) {
            positive(key, value)?;
        }
        set(fields, &name, value.trim().to_owned());
        corrected.push(name);
    }
    Ok(corrected)
}

pub(super) fn unknown_key<'a>(key: &str, known: impl Iterator<Item = &'a str>) -> Error {
    let known = known.collect::<Vec<_>>().join(", ");
    Error::SpecCorrection(format!("there is no specification {}; use {known}", excerpt(key)))
}

/// The value of a correction.
pub(super) fn positive(key: &str, value: &str) -> Result<f64, Error> {
    let number = value.trim().parse().ok().filter(|n: &f64| n.is_finite() && *n > 0.0);
    number.ok_or_else(|| {
        Error::SpecCorrection(format!("{key} must be a number above 0, not {}", excerpt(value)))
    })
}

fn set(fields: &mut Vec<(String, String)>, name: &str, value: String) {
    match fields.iter_mut().find(|(key, _)| key == name) {
        Some(field) => field.1 = value,
        None => fields.push((name.to_owned(), value)),
    }
}

/// The known fields, with the values that formulas will see.
fn details(mut fields: Vec<(String, String)>, device: &Device) -> Vec<(String, String)> {
    set(&mut fields, "gpu_model", device.model.clone());
    for (name, value) in &device.specs {
        set(&mut fields, name, value.to_string());
    }
    fields.retain(|(name, value)| {
        !value.is_empty() && (!is_spec(name) || device.specs.contains_key(name))
    });
    fields
}

struct Specs {
    values: BTreeMap<String, f64>,
    corrected: Vec<String>,
    /// What was taken from the chip table, to tell the user.
    derived: Vec<String>,
}

impl Specs {
    fn get(&self, name: &str) -> Option<f64> {
        self.values.get(name).copied()
    }

    /// Fills a gap with a value that follows from what was recorded.
    fn imply(&mut self, name: &str, value: Option<f64>) -> bool {
        let value = value.filter(|&value| value > 0.0 && self.get(name).is_none());
        self.values.extend(value.map(|value| (name.to_owned(), value)));
        value.is_some()
    }

    /// Fills a gap with a value that rests on the chip table.
    fn derive(&mut self, name: &str, value: Option<f64>) {
        if self.imply(name, value) {
            self.derived.push(format!("{name} {}", self.values[name]));
        }
    }

    /// rocprof-compute does not fill in clocks, and prints a memory peak of 0 without one.
    fn leave_blank(&mut self, clock: &str, origin: &Path) -> Warning {
        let mut outcome = "it is unknown";
        if clock == "max_mclk" {
            self.values.insert(clock.to_owned(), 0.0);
            outcome = "the memory's peak reads 0";
        }
        let message = format!(
            "{} has no {clock}, and --upstream-times does not take it from the chip, so {outcome}; \
             give it with --specs-correction",
            origin.display()
        );
        Warning::of(WarningCode::UnknownClock, message).about(clock)
    }

    /// How many dies hold the recorded compute units: fewer than the chip's if it is partitioned.
    fn dies_in_use(&self, chip: &Chip) -> Option<f64> {
        let dies = chip.number("num_xcd")? * self.get("cu_per_gpu")? / chip.number("cu_per_gpu")?;
        (dies.fract() == 0.0).then_some(dies)
    }

    /// rocprof-compute takes a chip that it does not know for a single die.
    fn repair_die_count(&mut self, chip: &Chip) -> bool {
        let is_wrong = self.get("num_xcd") == Some(1.0)
            && chip.number("num_xcd").is_some_and(|dies| dies > 1.0)
            && self.dies_in_use(chip).is_some_and(|dies| dies > 1.0)
            && !self.corrected.iter().any(|name| name == "num_xcd");
        let tainted = ["num_xcd", "total_l2_chan", "num_memory_channels", "hbm_bw"];
        for name in tainted.into_iter().filter(|_| is_wrong) {
            if !self.corrected.iter().any(|corrected| corrected == name) {
                self.values.remove(name);
            }
        }
        is_wrong
    }

    fn complete(
        &mut self,
        chip: &Chip,
        memory_partition: Option<&str>,
        compute_partition: Option<&str>,
    ) {
        let dies = chip.number("num_xcd");
        if dies == Some(1.0) {
            self.imply("num_xcd", dies);
        }
        let in_partition = match compute_partition {
            Some("CPX") => Some(1.0),
            Some("DPX") => dies.map(|dies| dies / 2.0),
            Some("TPX") => dies.map(|dies| dies / 3.0),
            Some("QPX") => dies.map(|dies| dies / 4.0),
            _ => dies,
        };
        self.derive("num_xcd", self.dies_in_use(chip).or(in_partition));
        let share = ratio(self.get("num_xcd"), dies);
        for name in ["cu_per_gpu", "se_per_gpu"] {
            self.derive(name, product(chip.number(name), share));
        }
        self.imply("l2_banks", ratio(self.get("total_l2_chan"), self.get("num_xcd")));
        for name in ["simd_per_cu", "wave_size", "max_waves_per_cu", "gpu_l1", "gpu_l2", "l2_banks"]
        {
            self.derive(name, chip.number(name));
        }
        for name in ["lds_banks_per_cu", "pipes_per_gpu"] {
            self.derive(name, chip.number(name));
        }
        self.derive("total_l2_chan", product(self.get("l2_banks"), self.get("num_xcd")));
        // Two compute units of a shader engine share each scalar and instruction cache.
        let engines = self.get("se_per_gpu");
        let pairs = ratio(self.get("cu_per_gpu"), engines).map(|units| (units / 2.0).ceil());
        self.derive("sqc_per_gpu", product(pairs, engines));

        let per_channel = self.get("max_mclk").map(|clock| clock * CHANNEL_GB_PER_MHZ);
        self.imply("num_memory_channels", ratio(self.get("hbm_bw"), per_channel).map(f64::round));
        let nodes = memory_partition.and_then(|mode| mode.strip_prefix("NPS")?.parse().ok());
        let channels = ratio(chip.number("num_memory_channels"), nodes.or(Some(1.0)));
        self.derive("num_memory_channels", channels);
    }
}

fn product(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    Some(a? * b?)
}

fn ratio(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    Some(a? / b?).filter(|ratio| ratio.is_finite())
}
