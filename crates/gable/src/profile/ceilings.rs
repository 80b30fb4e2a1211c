//! Measuring a device's ceilings, for a profile or by themselves.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use gable_collect::ceilings::{self, Cache, Ceiling, Measured, Step};
use gable_formats::manifest::Manifest;
use gable_model::{Device, Vendor, Warning, WarningKind};
use gable_wire::job;

use super::backend::Backend;
use super::counters::counts_flops;
use super::settings::{CeilingChoice, Settings};
use crate::error::Result;
use crate::progress::Progress;
use crate::{files, worker};

/// What a device reaches in gable's benchmarks.
#[derive(Clone, Debug)]
pub struct DeviceCeilings {
    /// The device.
    pub device: Device,
    /// Its bandwidths and arithmetic rates.
    pub ceilings: Vec<Ceiling>,
    /// Reasons to doubt them.
    pub warnings: Vec<Warning>,
    /// Where they were saved, if the settings name a directory.
    pub file: Option<PathBuf>,
}

/// Measures the ceilings of the device of `settings` afresh, and runs no program.
pub fn measure_ceilings(settings: &Settings, progress: &Progress) -> Result<DeviceCeilings> {
    let backend = &settings.device.backend(None, progress)?;
    let (gpu, device) =
        backend.likely(settings.device.gpu()).context("the driver lists no GPU to measure")?;
    let directory = settings.destination.of_rank(&[], Some(device), job::rank_among_peers());
    let file = directory.as_ref().map(|directory| directory.join(ceilings::FILE_NAME));
    file.iter().try_for_each(|file| files::check_free(file, settings.overwrite))?;
    let measured = Benchmarks { settings, backend, progress, may_run: true }.measure(
        device,
        gpu,
        &Cache::new(false),
    )?;
    directory.iter().try_for_each(|directory| save(&measured, directory, gpu))?;
    let warnings = measured.warnings();
    Ok(DeviceCeilings { device: device.clone(), ceilings: measured.ceilings, warnings, file })
}

fn save(measured: &Measured, directory: &Path, gpu: u32) -> Result<()> {
    measured
        .write(directory, gpu)
        .with_context(|| format!("cannot write to {}", directory.display()))
}

/// What came of measuring a device before the program ran.
pub(super) struct Early {
    device: Device,
    measured: Result<Measured>,
}

/// The ceilings' part in one profile.
pub(super) struct Benchmarks<'a> {
    pub settings: &'a Settings,
    pub backend: &'a Backend,
    pub progress: &'a Progress,
    /// Whether the device may be measured. Otherwise only the cache is asked.
    pub may_run: bool,
}

impl Benchmarks<'_> {
    fn measure(&self, device: &Device, gpu: u32, cache: &Cache) -> Result<Measured> {
        if device.vendor == Vendor::Amd {
            worker::require("compiling AMD's benchmarks")?;
        }
        let tell = |step: Step<'_>| match step {
            Step::Waiting => {
                self.progress.status("waiting for another gable to measure this device's ceilings")
            }
            Step::Measuring { number: 1, of, .. } => {
                self.progress.status(format!("measuring {of} ceilings"))
            }
            Step::Measuring { .. } => {}
        };
        let measured = self.backend.ceilings(device, gpu, cache, &tell)?;
        let cause = measured.failures.first().map_or("", |(_, cause)| cause);
        ensure!(!measured.ceilings.is_empty(), "no benchmark ran on the {}: {cause}", device.model);
        Ok(measured)
    }

    fn are_wanted(&self, device: &Device) -> Result<bool> {
        let Settings { counters, ceilings, drawing, .. } = self.settings;
        let catalogue = counters.catalogue(&device.arch)?;
        let is_allowed = match ceilings {
            CeilingChoice::AnyDevice => true,
            CeilingChoice::WithRoofline => counts_flops(&catalogue),
            CeilingChoice::Never => false,
        };
        // A CPU has no data sheet to fall back on.
        let is_needed = device.vendor == Vendor::Cpu
            || drawing.is_some()
            || counters.wants_roofline(&catalogue);
        Ok(is_allowed && is_needed)
    }

    /// Measures the device that the program is likely to use, before it runs.
    pub fn measure_early(&self) -> Option<Early> {
        let (gpu, device) = self.backend.likely(self.settings.device.gpu())?;
        let measure = || self.measure(device, gpu, &Cache::new(true));
        self.are_wanted(device).ok()?.then(|| Early { device: device.clone(), measured: measure() })
    }

    /// Adds ceilings to a profile whose kernels ran on `gpu`, if they are wanted. Gives the reasons
    /// to doubt them.
    pub fn complete(
        &self,
        directory: &Path,
        gpu: u32,
        early: Option<Early>,
    ) -> Result<Vec<Warning>> {
        let Some(Manifest { device, .. }) = Manifest::read(directory)? else {
            return Ok(Vec::new());
        };
        if !self.are_wanted(&device)? {
            return Ok(Vec::new());
        }
        // Another kind of GPU would give the kernels the wrong roofs.
        let is_alike = |named: &u32| self.backend.devices().get(*named as usize) == Some(&&device);
        let gpu = self.settings.device.gpu().filter(is_alike).unwrap_or(gpu);
        let measured = match early {
            Some(early) if early.device == device => early.measured,
            Some(_) => Err(anyhow!(
                "the program chose another kind of GPU than the first; name it with --device"
            )),
            None if self.may_run => self.measure(&device, gpu, &Cache::new(true)),
            None => self.measure(&device, gpu, &Cache::without_measuring()),
        };
        let is_cpu = device.vendor == Vendor::Cpu;
        let doubt = |message| Warning::new(WarningKind::MissingData, message);
        let measured = match measured {
            Ok(measured) => measured,
            Err(error) => {
                let roofs = if is_cpu { "unknown" } else { "the data sheet's" };
                let message = format!("no ceilings were measured, so roofs are {roofs}: {error:#}");
                return Ok(vec![doubt(message)]);
            }
        };
        save(&measured, directory, gpu)?;
        let mut doubts = measured.warnings();
        if is_cpu && job::rank_among_peers().is_some() && job::ranks_here().is_none() {
            let alone = "the launcher does not say how many ranks share this machine, so the roofs are \
                         those of a rank that has it alone";
            doubts.push(doubt(alone.to_owned()));
        }
        Ok(doubts)
    }
}
