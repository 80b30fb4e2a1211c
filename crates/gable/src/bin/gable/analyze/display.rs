//! The flags that say how tables are shown, for `analyze` and `compare`.

use clap::{Args, ValueEnum};
use gable::analysis::views::{Display, TimeUnit};
use gable::document::AS_RECORDED;

use crate::output;

#[derive(Args)]
#[command(next_help_heading = "Display")]
pub struct DisplayFlags {
    /// The unit of kernel times in tables
    #[arg(short, long, value_enum, default_value = "ns", value_name = "UNIT")]
    time_unit: Time,

    /// Digits after the point in tables
    #[arg(long, default_value_t = 2, value_name = "N", value_parser = clap::value_parser!(u8).range(..=30))]
    decimal: u8,

    /// How many kernels and dispatches to list
    #[arg(
        long,
        visible_alias = "top",
        alias = "max-kernel-num",
        default_value_t = 10,
        value_name = "N"
    )]
    max_stat_num: usize,

    /// The columns of metric tables to keep; 0 is the name
    #[arg(long, value_name = "INDEX", num_args = 1.., value_delimiter = ',')]
    cols: Vec<usize>,

    /// Add this column to metric tables
    #[arg(long, value_name = "COLUMN", num_args = 1.., value_parser = ["Description"], ignore_case = true)]
    include_cols: Vec<String>,

    /// How much of a kernel's name to show: 5 all, 4 to 1 fewer template arguments, 0 the function
    #[arg(long, alias = "kernelVerbose", default_value_t = AS_RECORDED, value_name = "LEVEL", value_parser = clap::value_parser!(u8).range(..=5))]
    kernel_verbose: u8,

    /// Show the memory chart and the roofline as plain tables
    #[arg(long, value_parser = ["table"])]
    view: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Time {
    #[value(alias = "nsec")]
    Ns,
    #[value(alias = "usec")]
    Us,
    #[value(alias = "msec")]
    Ms,
    #[value(alias = "sec")]
    S,
}

impl DisplayFlags {
    pub fn resolve(&self) -> Display {
        Display {
            time_unit: match self.time_unit {
                Time::Ns => TimeUnit::Ns,
                Time::Us => TimeUnit::Us,
                Time::Ms => TimeUnit::Ms,
                Time::S => TimeUnit::S,
            },
            decimals: self.decimal.into(),
            listed: self.max_stat_num,
            columns: self.cols.clone(),
            descriptions: !self.include_cols.is_empty(),
            name_level: self.kernel_verbose,
            plain_tables: self.view.is_some(),
            has_page: false,
            width: output::width(),
        }
    }
}
