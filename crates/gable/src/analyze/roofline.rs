//! The roofline's flags, for `analyze` and `profile`, and the files that the old tools draw it in.

use std::path::Path;

use anyhow::Context;
use clap::{Args, ValueEnum};
use gable_metrics::Blocks;
use gable_metrics::analysis::{Analysis, longest_dispatches};
use gable_metrics::roofline::{DATA_TYPES, DataType, LEVELS, Level, Roofline};
use gable_report::analysis::Display;
use gable_report::roofline::{Scene, legend_pdf, plot_pdf};

use super::input::{InputFlags, Opened};
use crate::{output, usage_error};

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Roofline")]
pub struct RooflineFlags {
    /// Whose roofs to draw: FP4 FP6 FP8 FP16 BF16 TF32 FP32 FP64 I8 I32 I64 [default: the types
    /// that the kernels use]
    #[arg(short = 'R', long = "roofline-data-type", value_name = "TYPE", num_args = 1.., value_delimiter = ',')]
    pub data_types: Vec<String>,

    /// The memory levels to draw: HBM L2 vL1D LDS [default: ALL]
    #[arg(short = 'm', long = "mem-level", value_name = "LEVEL", num_args = 1.., value_delimiter = ',')]
    pub memory_levels: Vec<String>,

    /// What a point is [default: kernels]
    #[arg(long, value_enum, value_name = "WHAT")]
    sort: Option<Points>,

    /// Add the kernels' full names to the PDF
    #[arg(long)]
    pub kernel_names: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Points {
    /// All dispatches of one name
    Kernels,
    /// One of the longest dispatches
    Dispatches,
}

impl RooflineFlags {
    /// Refuses a type or level that does not exist. The parser cannot, since a list may have
    /// taken the workload's directory for its last value.
    pub fn check(&self) -> anyhow::Result<()> {
        self.types().and(self.levels()).map(drop)
    }

    /// Whether any flag says what the plot holds.
    pub fn shapes_plot(&self) -> bool {
        !self.data_types.is_empty() || !self.memory_levels.is_empty() || self.sort.is_some()
    }

    /// The types that were asked for, each once.
    pub(super) fn types(&self) -> anyhow::Result<Vec<&'static DataType>> {
        let mut types = Vec::new();
        for name in &self.data_types {
            let choices = DATA_TYPES.iter().map(|one| one.name);
            let found = DataType::named(name.trim())
                .ok_or_else(|| invalid_choice("--roofline-data-type", name, choices))?;
            types.extend(Some(found).filter(|found| !types.contains(found)));
        }
        Ok(types)
    }

    fn levels(&self) -> anyhow::Result<Vec<&'static Level>> {
        let is_named = |level: &Level, name: &str| {
            [level.name, level.stem, "ALL"].iter().any(|one| one.eq_ignore_ascii_case(name.trim()))
        };
        let names = &self.memory_levels;
        if let Some(name) = names.iter().find(|name| !LEVELS.iter().any(|one| is_named(one, name)))
        {
            return Err(invalid_choice("--mem-level", name, LEVELS.iter().map(|one| one.name)));
        }
        let is_chosen =
            |level: &&Level| names.is_empty() || names.iter().any(|name| is_named(level, name));
        Ok(LEVELS.iter().filter(is_chosen).collect())
    }

    pub(super) fn roofline(
        &self,
        opened: &Opened,
        analysis: &Analysis,
        display: &Display,
    ) -> anyhow::Result<Roofline> {
        let longest =
            || longest_dispatches(&opened.workload, &opened.catalogue, analysis, display.listed);
        let dispatches = (self.sort == Some(Points::Dispatches)).then(longest).transpose();
        let dispatches =
            dispatches.with_context(|| format!("cannot analyze {}", opened.path.display()))?;
        Ok(Roofline::new(analysis, &self.levels()?, dispatches.as_deref()))
    }
}

fn invalid_choice<'a>(
    flag: &str,
    value: &str,
    choices: impl Iterator<Item = &'a str>,
) -> anyhow::Error {
    let choices = choices.collect::<Vec<_>>().join(", ");
    usage_error(format!("{flag}: invalid choice {value:?}; choose from {choices}"))
}

/// Those of `types` that the device has, as the old tools put them in files: the floating-point
/// types in one, the integer types in another. Each comes with the end of its file's name.
pub(super) fn by_file(
    roofline: &Roofline,
    types: &[&'static DataType],
) -> Vec<(String, Vec<&'static DataType>)> {
    let available = types.iter().filter(|one| roofline.types().contains(one));
    let (integers, floats): (Vec<&DataType>, _) = available.partition(|one| one.is_integer());
    let named = |types: Vec<&'static DataType>| {
        (types.iter().map(|one| one.name).collect::<Vec<_>>().join("_"), types)
    };
    [floats, integers].into_iter().filter(|types| !types.is_empty()).map(named).collect()
}

/// Draws the roofline of a workload that was just recorded, in PDFs in its directory. `device` is
/// the GPU whose ceilings were measured, or `None` for all.
pub fn write_pdfs(
    directory: &Path,
    flags: &RooflineFlags,
    device: Option<u32>,
    name_level: u8,
) -> anyhow::Result<()> {
    let input = InputFlags::default();
    let display = Display { name_level, ..Display::default() };
    let opened = input.open(directory)?;
    let analysis = opened.analyze(&input.settings(&opened.catalogue, Blocks::none())?)?;
    let roofline = flags.roofline(&opened, &analysis, &display)?;
    let asked = flags.types()?;
    let types = |names: &[&str]| names.iter().filter_map(|name| DataType::named(name)).collect();
    let (files, checked) = match asked[..] {
        [] => {
            let pair = [("fp32", types(&["FP32"])), ("int8_fp16", types(&["I8", "FP16"]))];
            (pair.map(|(name, types)| (name.to_owned(), types)).into(), types(&["FP32"]))
        }
        _ => (by_file(&roofline, &asked), asked),
    };
    output::warn(&roofline.warnings(&checked));

    let scene =
        |types: &[&DataType]| Scene::new(&roofline, types, display.listed, display.name_level);
    let device = device.map_or_else(|| "ALL".to_owned(), |id| id.to_string());
    for (name, types) in files {
        let path = directory.join(format!("empirRoof_gpu-{device}_{name}.pdf"));
        output::write_file(&path, &plot_pdf(&scene(&types), false), true)?;
    }
    if flags.kernel_names {
        output::write_file(
            &directory.join("kernelName_legend.pdf"),
            &legend_pdf(&scene(&[])),
            true,
        )?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_recording_gets_the_pdfs_that_the_old_tools_name() {
        let Some(original) = gable_testkit::shared("corpus/formats/1.x-rocblas_gemm4096-mi200")
        else {
            return;
        };
        let copy = tempfile::tempdir().unwrap();
        for name in ["pmc_perf.csv", "sysinfo.csv", "roofline.csv"] {
            fs::copy(original.join(name), copy.path().join(name)).unwrap();
        }
        let with_names = RooflineFlags { kernel_names: true, ..RooflineFlags::default() };
        write_pdfs(copy.path(), &with_names, None, 5).unwrap();
        let typed =
            RooflineFlags { data_types: vec!["fp64".to_owned()], ..RooflineFlags::default() };
        write_pdfs(copy.path(), &typed, Some(1), 5).unwrap();

        for (name, text) in [
            ("empirRoof_gpu-ALL_fp32.pdf", "Peak MFMA-FP32: 41.5 TFLOP/s"),
            ("empirRoof_gpu-ALL_int8_fp16.pdf", "Peak MFMA-I8: 167 TIOP/s"),
            ("empirRoof_gpu-1_FP64.pdf", "Peak VALU-FP64: 20.4 TFLOP/s"),
            ("kernelName_legend.pdf", "Cijk_Ailk_Bljk_SB_"),
        ] {
            let pdf = fs::read(copy.path().join(name)).unwrap();
            assert!(String::from_utf8_lossy(&pdf).contains(text), "{name} lacks {text}");
        }
    }
}
