//! The roofline of an analysis, and its files under the names that ROCm's tools give them.

use std::path::Path;

use anyhow::Context;
use gable_metrics::analysis::{Analysis, longest_dispatches};
use gable_metrics::roofline::{DataType, LEVELS, Level, Roofline};
use gable_model::Warning;
use gable_report::analysis::Display;
use gable_report::roofline::{Scene, legend_pdf, page, plot_pdf};

use super::analyzer::{Analyzer, Settings};
use crate::files;

/// More kernels would make a file's name too long.
const KERNELS_IN_NAME: usize = 16;

/// What a roofline shows.
#[derive(Clone, Debug, Default)]
pub struct RooflineSettings {
    /// Whose roofs; if it is empty, those that suit the picture.
    pub types: Vec<&'static DataType>,
    /// The memory levels; all, if it is empty.
    pub levels: Vec<&'static Level>,
    /// What a point is.
    pub points: Points,
    /// Whether PDFs give the kernels' full names.
    pub kernel_names: bool,
}

/// What a point of a roofline is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Points {
    /// All launches of one name.
    #[default]
    Kernels,
    /// One of the longest launches.
    Dispatches,
}

/// The roofline of an analysis. If its points are launches, it has the `listed` longest.
pub fn roofline(
    analyzer: &Analyzer,
    analysis: &Analysis,
    settings: &RooflineSettings,
    listed: usize,
) -> anyhow::Result<Roofline> {
    let longest = || longest_dispatches(&analyzer.workload, &analyzer.catalogue, analysis, listed);
    let dispatches = (settings.points == Points::Dispatches).then(longest).transpose();
    let dispatches =
        dispatches.with_context(|| format!("cannot analyze {}", analyzer.path.display()))?;
    let is_chosen = |level: &&Level| settings.levels.is_empty() || settings.levels.contains(level);
    let levels = Vec::from_iter(LEVELS.iter().filter(is_chosen));
    Ok(Roofline::new(analysis, &levels, dispatches.as_deref()))
}

/// Writes a roofline as `empirRoof_gpu-0_*.html` into `directory`, over the pages of the last time.
/// Their names end in the numbers of the `chosen` kernels.
pub fn write_roofline_pages(
    directory: &Path,
    roofline: &Roofline,
    types: &[&'static DataType],
    chosen: &[usize],
    name_level: u8,
) -> anyhow::Result<()> {
    // The system would let root write all the same.
    let is_read_only = directory.metadata()?.permissions().readonly();
    anyhow::ensure!(!is_read_only, "{} is read-only", directory.display());
    let numbers: String =
        chosen.iter().take(KERNELS_IN_NAME).map(|number| format!("_{number}")).collect();
    by_file(roofline, types).iter().try_for_each(|(name, types)| {
        let path = directory.join(format!("empirRoof_gpu-0_{name}{numbers}.html"));
        let scene = Scene::new(roofline, types, usize::MAX, name_level);
        files::write(&path, page(&scene).as_bytes(), true)
    })
}

/// Those of `types` that the device has, as the old tools put them in files: the floating-point
/// types in one, the integer types in another. Each comes with the end of its file's name.
fn by_file(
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
    analyzer: &Analyzer,
    settings: &RooflineSettings,
    device: Option<u32>,
    name_level: u8,
) -> anyhow::Result<Vec<Warning>> {
    let directory = &analyzer.path;
    let display = Display { name_level, ..Display::default() };
    let analysis = analyzer.analyze(&Settings::default())?;
    let roofline = roofline(analyzer, &analysis, settings, display.listed)?;
    let asked = settings.types.clone();
    let types = |names: &[&str]| names.iter().filter_map(|name| DataType::named(name)).collect();
    let (pictures, checked) = match asked[..] {
        [] => {
            let pair = [("fp32", types(&["FP32"])), ("int8_fp16", types(&["I8", "FP16"]))];
            (pair.map(|(name, types)| (name.to_owned(), types)).into(), types(&["FP32"]))
        }
        _ => (by_file(&roofline, &asked), asked),
    };

    let scene =
        |types: &[&DataType]| Scene::new(&roofline, types, display.listed, display.name_level);
    let device = device.map_or_else(|| "ALL".to_owned(), |id| id.to_string());
    for (name, types) in pictures {
        let path = directory.join(format!("empirRoof_gpu-{device}_{name}.pdf"));
        files::write(&path, &plot_pdf(&scene(&types), false), true)?;
    }
    if settings.kernel_names {
        files::write(&directory.join("kernelName_legend.pdf"), &legend_pdf(&scene(&[])), true)?;
    }
    Ok(roofline.warnings(&checked))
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
        let analyzer = crate::Recording::open(copy.path()).unwrap().analyzer().unwrap();
        let with_names = RooflineSettings { kernel_names: true, ..RooflineSettings::default() };
        write_pdfs(&analyzer, &with_names, None, 5).unwrap();
        let typed = RooflineSettings {
            types: Vec::from_iter(DataType::named("fp64")),
            ..RooflineSettings::default()
        };
        write_pdfs(&analyzer, &typed, Some(1), 5).unwrap();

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
