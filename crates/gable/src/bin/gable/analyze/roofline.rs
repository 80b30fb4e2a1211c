//! The roofline's flags, for `analyze` and `profile`.

use clap::{Args, ValueEnum};
use gable::analysis::{self, DATA_TYPES, DataType, LEVELS, Level, RooflineSettings};

use crate::errors::usage_error;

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
    pub fn settings(&self) -> anyhow::Result<RooflineSettings> {
        Ok(RooflineSettings {
            types: self.types()?,
            levels: self.levels()?,
            points: match self.sort {
                None | Some(Points::Kernels) => analysis::Points::Kernels,
                Some(Points::Dispatches) => analysis::Points::Dispatches,
            },
            kernel_names: self.kernel_names,
        })
    }

    /// Whether any flag says what the plot holds.
    pub fn shapes_plot(&self) -> bool {
        !self.data_types.is_empty() || !self.memory_levels.is_empty() || self.sort.is_some()
    }

    /// The types that were asked for, each once.
    fn types(&self) -> anyhow::Result<Vec<&'static DataType>> {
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
}

fn invalid_choice<'a>(
    flag: &str,
    value: &str,
    choices: impl Iterator<Item = &'a str>,
) -> anyhow::Error {
    let choices = choices.collect::<Vec<_>>().join(", ");
    usage_error(format!("{flag}: invalid choice {value:?}; choose from {choices}"))
}
