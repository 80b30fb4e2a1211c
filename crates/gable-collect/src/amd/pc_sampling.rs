//! Asks rocprofv3 for PC samples, and puts them into a profile as rocprof-compute does.

use std::path::Path;
use std::{fs, io};

use gable_formats::code::from_rocprofv3;
use gable_model::code::SampledCode;
use gable_model::{Warning, WarningKind};

use super::error::AmdError;
use crate::installations::children;
use crate::profile::{AmdSampling, PC_SAMPLES, SamplingMethod};

/// The flag that shows a rocprofv3 to have PC samples.
pub(super) const FLAG: &str = "--pc-sampling-beta-enabled";
const CYCLES: u64 = 1 << 20;
const FEWEST_CYCLES: u64 = 256;
const MICROSECONDS: u64 = 512;
/// What rocprofv3 calls a process's JSON, after its id.
const JSON: &str = "_results.json";

/// rocprofv3's flags for samples on an architecture. It has stochastic ones from ROCm 7.0 on.
pub(super) fn flags(
    how: AmdSampling,
    arch: &str,
    is_since_7: bool,
) -> Result<Vec<String>, AmdError> {
    let can_be_stochastic =
        is_since_7 && ["gfx94", "gfx95", "gfx125"].iter().any(|it| arch.starts_with(it));
    let best =
        if can_be_stochastic { SamplingMethod::Stochastic } else { SamplingMethod::HostTrap };
    let (method, unit, interval) = match how.method.unwrap_or(best) {
        SamplingMethod::Stochastic => ("stochastic", "cycles", how.interval.unwrap_or(CYCLES)),
        SamplingMethod::HostTrap => ("host_trap", "time", how.interval.unwrap_or(MICROSECONDS)),
    };
    let refusal = match unit {
        _ if ["gfx906", "gfx908"].contains(&arch) => format!("{arch} has none; they begin with the MI200"),
        "cycles" if !can_be_stochastic => {
            "stochastic ones need an MI300 or later, and ROCm 7.0; use --pc-sampling-method host_trap".into()
        }
        "cycles" if !interval.is_power_of_two() || interval < FEWEST_CYCLES => {
            format!("a stochastic interval is a power of two from {FEWEST_CYCLES}, and {interval} is not")
        }
        _ => {
            let interval = interval.to_string();
            let words = [FLAG, "--pc-sampling-method", method, "--pc-sampling-unit", unit];
            return Ok(words.into_iter().chain(["--pc-sampling-interval", &interval]).map(String::from).collect());
        }
    };
    Err(AmdError::NoPcSamples(refusal))
}

/// Moves the samples among rocprofv3's `files` into the `profile`, and gives the code that they are of.
pub(super) fn keep(
    files: &Path,
    profile: &Path,
    keeps_source: bool,
) -> io::Result<(SampledCode, Vec<Warning>)> {
    let mut code = SampledCode::default();
    let mut troubles = Vec::new();
    for file in children(files, "") {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let Some(process) = name.strip_suffix(JSON) else { continue };
        match from_rocprofv3(&file, keeps_source) {
            Ok(own) if own.kernels.is_empty() => {}
            Ok(own) => {
                code.extend(own);
                fs::copy(&file, profile.join(format!("{process}_{PC_SAMPLES}")))?;
            }
            Err(cause) => troubles.push(format!("PC samples are missing: {cause}")),
        }
        // The timeline would have its events twice.
        fs::remove_file(&file)?;
    }
    if code.kernels.is_empty() && troubles.is_empty() {
        troubles.push(
            "rocprofv3 took no PC samples; a shorter --pc-sampling-interval takes more".into(),
        );
    }
    Ok((code, troubles.into_iter().map(|it| Warning::new(WarningKind::MissingData, it)).collect()))
}
