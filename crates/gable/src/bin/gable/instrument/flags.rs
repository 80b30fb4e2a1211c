//! The flags of `gable instrument` that choose probes, and the settings they come to.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use gable::instrument::{Labels, Patterns, Rules, Settings, Size};
use regex::Regex;

use super::listing::Listings;
use crate::values::allow_boolean;

#[derive(Args)]
#[command(mut_args(allow_boolean), args_override_self = true)]
pub struct ProbeFlags {
    /// The program and its arguments; with -o, the program or library alone
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    pub command: Vec<OsString>,

    /// Write an instrumented copy [default: NAME.inst], and do not run it
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<Option<PathBuf>>,

    /// Replace that file, or an earlier trace
    #[arg(long)]
    pub overwrite: bool,

    /// Also time the outermost loops of each function
    #[arg(short = 'l', long)]
    instrument_loops: bool,

    /// Add these to each name, from debug information
    #[arg(long, value_name = "WHAT", num_args = 1.., value_delimiter = ',')]
    label: Vec<Label>,

    /// Set variables for the program; with -o, store them as defaults
    #[arg(long, value_name = "KEY=VALUE", num_args = 1.., value_parser = parse_variable)]
    pub env: Vec<String>,

    /// Treat warnings as errors
    #[arg(short, long)]
    pub error: bool,

    /// 1 says why functions are left out, and 2 names those that are unsafe to instrument
    #[arg(short, long, value_name = "LEVEL", num_args = 0..=1, allow_negative_numbers = true)]
    #[arg(default_value = "0", default_missing_value = "1")]
    pub verbose: i32,

    /// Say what would be instrumented, and neither write nor run
    #[arg(long)]
    pub simulate: bool,

    #[command(flatten, next_help_heading = "Choosing functions")]
    pub choice: Choice,

    #[command(flatten, next_help_heading = "Listing functions")]
    pub listings: Listings,
}

#[derive(Args)]
#[command(mut_args(allow_boolean))]
pub struct Choice {
    /// Take these functions, whatever their size
    #[arg(short = 'I', long, value_name = "REGEX", num_args = 1..)]
    function_include: Vec<Regex>,

    /// Leave out these functions
    #[arg(short = 'E', long, value_name = "REGEX", num_args = 1..)]
    function_exclude: Vec<Regex>,

    /// Take only these functions, whatever their size
    #[arg(short = 'R', long, value_name = "REGEX", num_args = 1..)]
    function_restrict: Vec<Regex>,

    /// Or -MI: take the functions of these source files and libraries, whatever their size
    #[arg(long, value_name = "REGEX", num_args = 1..)]
    module_include: Vec<Regex>,

    /// Or -ME: leave out these source files and libraries
    #[arg(long, value_name = "REGEX", num_args = 1..)]
    module_exclude: Vec<Regex>,

    /// Or -MR: take only these source files and libraries
    #[arg(long, value_name = "REGEX", num_args = 1..)]
    module_restrict: Vec<Regex>,

    /// Leave out functions with fewer instructions [default: 100]
    #[arg(short = 'i', long, value_name = "N")]
    min_instructions: Option<u64>,

    /// The same for functions with a loop [default: that of -i, or 32]
    #[arg(long, value_name = "N")]
    min_instructions_loop: Option<u64>,

    /// Leave out functions with fewer bytes
    #[arg(short = 'r', long, value_name = "BYTES")]
    min_address_range: Option<u64>,

    /// The same for functions with a loop
    #[arg(long, value_name = "BYTES")]
    min_address_range_loop: Option<u64>,

    /// Take functions that call through a pointer, whatever their size
    #[arg(long)]
    dynamic_callsites: bool,

    /// Take functions that other code also enters in the middle
    #[arg(long)]
    allow_overlapping: bool,

    /// Instrument no library
    #[arg(long)]
    exe_only: bool,

    /// Enter functions that have no room for a jump through a breakpoint, at the cost of a signal
    #[arg(long)]
    traps: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Label {
    File,
    Line,
    Return,
    Args,
}

pub fn parse_variable(text: &str) -> Result<String, &'static str> {
    let has_key = text.split_once('=').is_some_and(|(key, _)| !key.is_empty());
    has_key.then(|| text.to_owned()).ok_or("write KEY=VALUE")
}

/// Spells out the flags of two letters and one dash, which the parser cannot read.
pub fn spell_out(words: &mut [OsString]) {
    let long =
        [("-MI", "--module-include"), ("-ME", "--module-exclude"), ("-MR", "--module-restrict")];
    crate::values::spell_out(words, &long);
}

impl ProbeFlags {
    /// What the flags leave open is as in `usual`.
    pub fn settings(&self, usual: Settings) -> Settings {
        let has = |label| self.label.contains(&label);
        Settings {
            rules: self.choice.rules(&usual.rules),
            loops: self.instrument_loops,
            traps: self.choice.traps,
            libraries: !self.choice.exe_only,
            labels: Labels {
                file: has(Label::File),
                line: has(Label::Line),
                result: has(Label::Return),
                parameters: has(Label::Args),
                ..usual.labels
            },
            finds_sources: self.listings.needs_sources(),
            strict: self.error,
            plans_afresh: self.verbose > 0 || !self.listings.is_empty(),
        }
    }

    pub fn has_labels(&self) -> bool {
        !self.label.is_empty()
    }
}

impl Choice {
    fn rules(&self, usual: &Rules) -> Rules {
        // Of instructions and bytes, giving one turns off the default of the other.
        let given = |instructions: Option<u64>, bytes: Option<u64>| {
            let size = Size { instructions: instructions.unwrap_or(0), bytes: bytes.unwrap_or(0) };
            instructions.or(bytes).map(|_| size)
        };
        let least = given(self.min_instructions, self.min_address_range);
        let with_loop = given(self.min_instructions_loop, self.min_address_range_loop).or(least);
        let patterns = |include: &[Regex], exclude: &[Regex], restrict: &[Regex]| Patterns {
            include: include.into(),
            exclude: exclude.into(),
            restrict: restrict.into(),
        };
        Rules {
            functions: patterns(
                &self.function_include,
                &self.function_exclude,
                &self.function_restrict,
            ),
            modules: patterns(&self.module_include, &self.module_exclude, &self.module_restrict),
            least: least.unwrap_or(usual.least),
            least_with_loop: with_loop.unwrap_or(usual.least_with_loop),
            dynamic_callsites: self.dynamic_callsites,
            overlapping: self.allow_overlapping,
            weak: usual.weak,
            standard_library: least.is_some(),
        }
    }
}
